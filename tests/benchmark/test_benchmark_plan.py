"""What a benchmark would run, and what it refuses, without training anything."""

from pathlib import Path

import pytest
import torch

import mmsfdaca
from mmsfdaca.benchmark.jobs import environments
from mmsfdaca.benchmark.rows import expand
from mmsfdaca.benchmark.scenario import Scenario, Settings
from mmsfdaca.cli import main
from mmsfdaca.errors import InputError


def config_of(name, row, iters=None, options=None, checkpoint=None):
    [run] = Scenario(name, Settings(iters, None, options or {}, {}), checkpoint).runs(row, [0])
    return run.config


def test_iters_are_split_into_the_scenarios_epochs_for_every_row():
    for row in ('sfdaca', 'oracle', 'ablations/figure3'):
        length = config_of('k2c', row, iters=120)['train_cfg']
        assert (length['max_iters'], length['epoch_length']) == (120, 10)


def test_options_reach_the_runs_that_they_concern():
    options = {
        'data_root': 'moved',
        'model.detector.backbone.width': 2,
        'model.labeler.score_thr': 0.7,
        'optim_wrapper.optimizer.lr': 0.5,
    }
    scenario = Scenario('c2f', Settings(None, None, options, {'train_cfg.max_epochs': 2}), None)
    [adapted], [oracle] = scenario.runs('sfdaca', [3]), scenario.runs('oracle', [3])
    source, adapted, oracle = scenario.source.config, adapted.config, oracle.config
    for detector in (source['model'], oracle['model'], adapted['model']['detector']):
        assert detector['backbone']['width'] == 2
        assert 'labeler' not in detector
    runs = source, oracle, adapted
    assert [run['train_dataloader']['dataset']['data_root'] for run in runs] == ['moved'] * 3
    assert [run['optim_wrapper']['optimizer']['lr'] for run in runs] == [1e-3, 0.5, 0.5]
    assert [run['train_cfg']['max_epochs'] for run in runs] == [2, 5, 12]
    assert [run['randomness']['seed'] for run in runs] == [0, 3, 3]
    assert adapted['model']['labeler']['score_thr'] == 0.7
    assert not any('val_cfg' in run for run in runs)


def test_a_given_checkpoint_serves_all_but_the_oracle():
    starts = [
        config_of('c2f', row, checkpoint='a.pth')['load_from'] for row in ('source', 'oracle')
    ]
    assert starts == ['a.pth', None]


def test_the_mini_oracle_fine_tunes_the_source_on_the_targets_labels():
    oracle, adapted = config_of('pbc2hazy', 'oracle'), config_of('pbc2hazy', 'sfdaca')
    assert oracle['train_dataloader']['dataset']['ann_file'] == 'hazy_train.json'
    assert oracle['model'] == adapted['model']['detector']
    assert (oracle['load_from'], oracle['train_cfg']) == (
        adapted['load_from'],
        adapted['train_cfg'],
    )


def test_a_folder_of_ablations_stands_for_its_configs():
    rows = expand(['configs/ablations/threshold/', 'ablations/threshold/0.5.py', 'source'])
    values = ['0.1', '0.3', '0.5', '0.7', '0.9', '0.95']
    assert rows == [*(f'ablations/threshold/{value}' for value in values), 'source']


def test_a_variant_is_a_recipe_with_options_of_its_own(scenario):
    config = config_of(scenario, 'sfdaca custom_hooks.0.alpha=0.5 only_classes=person')
    assert (config['custom_hooks'][0]['alpha'], config['model']['classes']) == (0.5, [1])
    Path('mine').mkdir()
    for name in 'ba':
        Path(f'mine/{name}.py').touch()
    assert expand(['mine/', 'auto']) == ['mine/a.py', 'mine/b.py', 'auto']


def test_a_report_is_not_written_over_an_input(scenario):
    Path('out/report').mkdir(parents=True)
    Path('source.pth').rename('out/report/source.pth')
    with pytest.raises(InputError, match='holds the input'):
        mmsfdaca.benchmark(scenario, out='out', checkpoints='out/report/source.pth', overwrite=True)


def test_a_dry_run_lists_the_runs_and_writes_nothing(scenario, capsys):
    main(['benchmark', scenario, '--recipes', 'source', 'sed', 'daca', '--seeds', '4', '--dry-run'])
    assert capsys.readouterr().out.splitlines() == [
        '3 runs',
        'to do     toy.py, source',
        'to do     toy.py, sed (approximate), seed 4',
        'to do     toy.py, daca (not source-free), seed 4',
        'The data is there.',
    ]
    assert not Path('work_dirs').exists()


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [
        (dict(scenarios='c2g'), 'c2g is no file and no shipped scenario .*c2f'),
        (dict(scenarios='c2f'), 'cityscapes_train.json does not exist.*foggy'),
        (dict(recipes='sf-daca'), 'no shipped recipe'),
        (dict(recipes='ablations/no-dacca'), "did you mean 'ablations/no-daca'"),
        (dict(checkpoints='absent.pth'), 'no checkpoint at absent.pth'),
        (dict(checkpoints=['a.pth', 'b.pth']), 'one file for each'),
        (dict(cfg_options={'model.labeler.type': 'Scorr'}), "'Scorr', which is not a registered"),
        (dict(cfg_options={'data_rot': 'x'}), "did you mean 'data_root'"),
        (dict(iters=0), '--iters must be at least 1'),
        (dict(seeds=[-1]), '--seeds must be at least 0'),
    ],
)
def test_mistakes_are_named_before_any_run(scenario, arguments, message):
    with pytest.raises(InputError, match=message):
        mmsfdaca.benchmark(**{'scenarios': scenario, **arguments})
    assert not Path('work_dirs').exists()


def test_a_missing_image_is_named(scenario):
    Path('images/2.png').unlink()
    with pytest.raises(InputError, match=r'lists images that are not there .*2\.png'):
        mmsfdaca.benchmark(scenario, dry_run=True)


@pytest.mark.parametrize(
    ('gpus', 'jobs', 'runs', 'expected'),
    [
        (0, None, 5, [(None, '8')]),
        (0, 3, 5, [(None, '2')] * 3),
        (0, 3, 1, [(None, '8')]),
        (2, None, 5, [('4', '4'), ('7', '4')]),
        (2, 3, 5, [('4', '2'), ('7', '2'), ('4', '2')]),
    ],
)
def test_jobs_share_the_gpus_and_threads(monkeypatch, gpus, jobs, runs, expected):
    monkeypatch.setenv('CUDA_VISIBLE_DEVICES', '4,7')
    monkeypatch.setattr(torch.cuda, 'device_count', lambda: gpus)
    monkeypatch.setattr(torch, 'get_num_threads', lambda: 8)
    slots = environments(jobs, runs)
    assert [(one.get('CUDA_VISIBLE_DEVICES'), one['OMP_NUM_THREADS']) for one in slots] == expected
