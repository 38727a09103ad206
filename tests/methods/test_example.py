"""The worked example of docs/extending.md."""

import shutil
import sys
from pathlib import Path

import torch
from toys import tiny_scenario, write_config

import mmsfdaca
from mmsfdaca.checkpoint import detector_weights, read_checkpoint

ROOT = Path(__file__).parents[2]
FILES = [ROOT / 'examples/mirror.py', ROOT / 'examples/mirror_recipe.py']


def test_the_page_shows_the_files_as_they_are():
    page = (ROOT / 'docs/extending.md').read_text()
    assert all(path.read_text() in page for path in FILES)


def test_it_runs_through_benchmark_from_a_folder_of_its_own(tmp_path, monkeypatch):
    for path in FILES:
        shutil.copy(path, tmp_path)
    scenario = tiny_scenario(tmp_path)
    scenario['optim_wrapper']['optimizer']['weight_decay'] = 0
    write_config(scenario, tmp_path / 'toy.py')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr('sys.path', list(sys.path))
    alone = {'model.terms.labels': None, 'model.labeler.score_thr': 0.3}

    summary = mmsfdaca.benchmark(
        'toy.py', ['source', 'mirror_recipe.py'], iters=2, cfg_options=alone, jobs=0, pictures=0
    )

    assert summary['failures'] == []
    [run] = summary['scenarios']['toy.py']['rows']['mirror_recipe.py']['runs']
    assert run['steps'] == 2
    assert 0 <= run['figures']['mAP'] <= 100
    adapted = detector_weights(read_checkpoint(Path(run['folder'], run['checkpoint'])))
    key = 'roi_head.bbox_head.fc_cls.weight'
    assert not torch.equal(adapted[key], read_checkpoint(scenario['load_from'])['state_dict'][key])
