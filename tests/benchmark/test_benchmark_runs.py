"""Benchmarks that train: what is run, skipped, resumed and kept."""

import json
import statistics
import sys
from pathlib import Path

import pytest
import torch
from toys import write_config

import mmsfdaca
from mmsfdaca.cli import main
from mmsfdaca.config import load_config

OPTIONS = {'model.labeler.score_thr': 0.3, 'model.precision': 'fp32'}
RECIPE = """
approximate = True
custom_imports = dict(imports=['own_term'])
model = dict(
    type='SourceFreeDetector',
    labeler=dict(type='ScoreThreshold', score_thr=0.3),
    terms=dict(own=dict(type='OwnBenchmarkTerm')),
)
"""
TERM = """
import os
from mmdet.registry import MODELS
from mmsfdaca.models.terms.self_training import SelfTraining

@MODELS.register_module(force=True)
class OwnBenchmarkTerm(SelfTraining):
    steps = 0

    def forward(self, step):
        self.steps += 1
        if self.steps == 2 and os.path.exists('fail'):
            raise RuntimeError('asked to fail')
        if os.path.exists('die'):
            os._exit(9)
        return super().forward(step)
"""


@pytest.fixture
def own_recipe(scenario):
    Path('own_term.py').write_text(TERM)
    Path('own.py').write_text(RECIPE)
    yield 'own.py'
    sys.modules.pop('own_term', None)


def bench(scenario, recipes, **arguments):
    arguments = {'out': 'out', 'jobs': 0, 'cfg_options': OPTIONS, **arguments}
    return mmsfdaca.benchmark(scenario, recipes, **arguments)


def rows(summary):
    return summary['scenarios']['toy.py']['rows']


def weights(run):
    return torch.load(Path(run['folder'], run['checkpoint']))['state_dict']


def same(first, second):
    return all(torch.equal(first[key], second[key]) for key in first)


def test_the_table_holds_the_last_checkpoints_scores_and_is_not_run_twice(scenario, capsys):
    recipes = ['source', 'oracle', 'sfdaca']
    summary = bench(scenario, recipes, seeds=[0, 1])
    assert summary['failures'] == []
    assert [len(row['runs']) for row in rows(summary).values()] == [1, 2, 2]
    adapted = rows(summary)['sfdaca']
    assert [run['checkpoint'] for run in adapted['runs']] == ['epoch_2.pth'] * 2
    assert not same(*map(weights, adapted['runs']))
    files = [Path(run['folder'], 'predictions.json') for run in adapted['runs']]
    scores = [mmsfdaca.evaluate('labels.json', file)['center_mAP'] for file in files]
    assert min(scores) > 0
    expected = dict(mean=statistics.mean(scores), std=statistics.stdev(scores), count=2)
    assert adapted['figures']['center_mAP'] == pytest.approx(expected)
    pictures = sorted(path.name for path in Path('out/report/toy-pictures').iterdir())
    assert pictures == ['oracle-1.jpg', 'oracle-2.jpg', 'sfdaca-1.jpg', 'sfdaca-2.jpg']

    capsys.readouterr()
    assert bench(scenario, recipes, seeds=[0, 1]) == summary
    assert capsys.readouterr().err.count('finished earlier') == 5
    assert not Path('out/report.1').exists()

    bench(scenario, 'source')
    assert json.loads(Path('out/report.1/summary.json').read_text()) == summary
    again = bench(scenario, 'sfdaca', overwrite=True)
    assert rows(again)['sfdaca']['runs'][0]['seconds'] != adapted['runs'][0]['seconds']
    assert not Path('out/report.2').exists()


def test_a_users_detector_gets_the_weights_and_figures_that_adapt_gives(scenario):
    toy = load_config(scenario)
    write_config(dict(model=toy['detector'], test_dataloader=toy['test_dataloader']), 'own.py')
    Path('dawn').symlink_to('images')
    Path('dawn.json').symlink_to('labels.json')
    options = dict(OPTIONS, data_root='.', detector_config='own.py')
    summary = bench(
        'yolo2dawn', ['source', 'sfdaca'], checkpoints='source.pth', iters=2, cfg_options=options
    )
    assert summary['failures'] == []
    table = summary['scenarios']['yolo2dawn']['rows']
    [source], [run] = table['source']['runs'], table['sfdaca']['runs']
    users = mmsfdaca.adapt(
        'own.py',
        'source.pth',
        'images',
        'mine',
        recipe='sfdaca',
        iters=2,
        val='labels.json',
        cfg_options=OPTIONS,
    )
    assert same(
        weights(dict(run, checkpoint='adapted.pth')), torch.load(users['checkpoint'])['state_dict']
    )
    for ours, theirs in ((source, users['val']['against']), (run, users['val'])):
        for key in ('mAP', 'coco_mAP', 'center_mAP'):
            assert ours['figures'][key] == pytest.approx(theirs[key])
    assert 'COCO mAP' in Path('out/report/results.md').read_text()


def test_a_failed_run_stops_no_other_and_later_resumes(scenario, own_recipe):
    Path('fail').touch()
    summary = bench(scenario, [own_recipe, 'source'])
    [failure] = summary['failures']
    assert failure['run'] == 'toy.py, own.py (approximate), seed 0'
    assert 'asked to fail' in failure['error']
    assert 'mAP' in rows(summary)['source']['figures']
    assert '1 failed' in Path('out/report/results.md').read_text()

    Path('fail').unlink()
    [resumed] = rows(bench(scenario, own_recipe))[own_recipe]['runs']
    [unbroken] = rows(bench(scenario, own_recipe, out='other'))[own_recipe]['runs']
    assert resumed['seconds'] is None
    assert same(weights(resumed), weights(unbroken))


def test_a_process_that_dies_stops_no_other(scenario, own_recipe, capsys):
    Path('die').touch()
    with pytest.raises(SystemExit, match=r'own.py \(approximate\), seed 0: .* status 9'):
        main(['benchmark', scenario, '--recipes', own_recipe, 'source', '--jobs', '2'])
    summary = json.loads(Path('work_dirs/benchmark/report/summary.json').read_text())
    assert rows(summary)['source']['runs'][0]['figures']['center_mAP'] > 0
    assert 'Centre mAP' in capsys.readouterr().out


def test_a_curve_runs_from_the_source_to_the_result_and_changes_no_weight(scenario):
    drawn = rows(bench(scenario, ['source', 'sfdaca'], iters=3, curve=2))
    [plain] = rows(bench(scenario, 'sfdaca', iters=3, out='other'))['sfdaca']['runs']
    [source], [run] = drawn['source']['runs'], drawn['sfdaca']['runs']
    curve = json.loads(Path(run['folder'], 'curve.json').read_text())
    assert [point.pop('step') for point in curve] == [0, 2, 3]
    for point, result in ((curve[0], source), (curve[-1], run)):
        assert point and point == pytest.approx({key: result['figures'][key] for key in point})
    assert same(weights(run), weights(plain))
    assert Path('out/report/toy-curve.png').read_bytes().startswith(b'\x89PNG')
