import json
import os
import signal
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest
import torch
from mmdet.apis import inference_detector, init_detector
from PIL import Image
from toys import write_config

import mmsfdaca
from mmsfdaca.checkpoint import read_checkpoint
from mmsfdaca.cli import main
from mmsfdaca.config import load_config
from mmsfdaca.config.derive import optimiser_for, run_length, schedule
from mmsfdaca.engine.runner import saved_checkpoints
from mmsfdaca.errors import InputError


def weights(path):
    return read_checkpoint(path)['state_dict']


def assert_same_weights(first, second):
    torch.testing.assert_close(weights(first), weights(second), rtol=0, atol=0)


def test_the_command_writes_a_plain_pair_a_summary_and_a_report(project, capsys):
    paths = [str(project / name) for name in ('detector.py', 'detector.pth', 'images', 'out')]
    main(
        [
            'adapt',
            *paths[:3],
            '--out',
            paths[3],
            '--iters',
            '2',
            '--val',
            str(project / 'labels.json'),
        ]
    )
    summary = json.loads((project / 'out/summary.json').read_text())
    assert (summary['recipe'], summary['images']['used']) == ('auto', 4)
    assert f'COCO mAP {summary["val"]["against"]["coco_mAP"]:.1f}' in capsys.readouterr().out
    assert (project / 'out/report.html').exists()
    exported = torch.load(project / 'out/adapted.pth', weights_only=True)
    assert exported.keys() == {'meta', 'state_dict'}
    assert exported['state_dict'].keys() == weights(project / 'detector.pth').keys()
    assert str(project) not in (project / 'out/adapted.py').read_text()


def test_labels_for_the_report_do_not_change_the_result(project, adapt):
    blind = adapt(out='blind')
    seeing = adapt(images='labels.json', out='seeing', val=project / 'labels.json')
    assert_same_weights(blind['checkpoint'], seeing['checkpoint'])


def test_the_saved_config_repeats_the_run_under_train_and_export(project, adapt):
    summary = adapt()
    main(['train', str(project / 'out/config.py'), '--work-dir', str(project / 'again')])
    main(['export', str(saved_checkpoints(project / 'again')[-1]), '--out', str(project / 'again')])
    assert_same_weights(summary['checkpoint'], project / 'again/adapted.pth')
    assert (project / 'again/adapted.py').read_text() == (project / 'out/adapted.py').read_text()


def test_export_takes_either_network(project, adapt):
    adapt()
    last = saved_checkpoints(project / 'out/run')[-1]
    teacher = weights(mmsfdaca.export(last, project / 'teacher', which='teacher')['checkpoint'])
    key = 'rpn_head.rpn_cls.weight'
    assert torch.equal(teacher[key], weights(last)[f'teacher.{key}'])
    assert not torch.equal(teacher[key], weights(last)[f'student.{key}'])


def test_nothing_of_the_users_training_runs_but_their_imports_do(project, adapt, monkeypatch):
    monkeypatch.chdir(project)
    monkeypatch.setattr(sys, 'path', [path for path in sys.path if path])
    (project / 'my_layers.py').write_text(
        'from mmdet.registry import MODELS\n'
        'from mmdet.models import RPNHead\n'
        "MODELS.register_module('MyRPN', module=type('MyRPN', (RPNHead,), {}), force=True)\n"
    )
    config = load_config(project / 'detector.py')
    config['model']['rpn_head']['type'] = 'MyRPN'
    config['model']['backbone']['init_cfg'] = dict(type='Pretrained', checkpoint='gone.pth')
    config.update(
        custom_imports=dict(imports=['my_layers']),
        custom_hooks=[dict(type='NoSuchHook')],
        train_dataloader=dict(dataset=dict(type='CocoDataset', ann_file='gone.json')),
        load_from='gone.pth',
    )
    write_config(config, project / 'own.py')
    exported = load_config(adapt(config='own.py')['config'])
    assert exported['custom_imports']['imports'] == ['mmsfdaca', 'my_layers']  # ours for VGG16
    assert 'gone.pth' not in str(exported)
    assert exported['train_dataloader'] == config['train_dataloader']


def test_a_read_base_config_gives_the_same_detector(project, adapt):
    (project / 'modern.py').write_text(
        'from mmengine.config import read_base\n'
        'from mmcv.ops import RoIAlign, nms\n'
        'from mmdet.models.detectors import FasterRCNN\n'
        'with read_base():\n'
        '    from .detector import *\n'
        'model.update(type=FasterRCNN)\n'
        'model.roi_head.bbox_roi_extractor.roi_layer.update(type=RoIAlign)\n'
        'model.test_cfg.rcnn.nms.update(type=nms)\n'
    )
    modern, classic = adapt(config='modern.py', out='modern'), adapt()
    assert load_config(modern['config']) == load_config(classic['config'])


def test_deep_images_keep_our_loader_in_the_export(project, adapt):
    (project / 'deep').mkdir()
    for index in range(2):
        grey = np.array(Image.open(project / f'images/{index}.png').convert('L'), np.uint16) * 16
        Image.fromarray(grey).save(project / f'deep/{index}.png')
    summary = adapt(images='deep')
    again = mmsfdaca.export(saved_checkpoints(project / 'out/run')[-1], project / 'again')
    image = str(project / 'deep/0.png')
    ours = mmsfdaca.predict(summary['config'], summary['checkpoint'], image)
    for files in (summary, again):
        stock = init_detector(files['config'], files['checkpoint'], device='cpu')
        scores = inference_detector(stock, image).pred_instances.scores
        np.testing.assert_allclose(scores, [box['score'] for box in ours], atol=1e-5)


def test_video_is_input_too_without_its_repeats(project, adapt):
    video = cv2.VideoWriter(str(project / 'ride.avi'), cv2.VideoWriter_fourcc(*'MJPG'), 2, (96, 64))
    for index in (0, 0, 0, 0, 1, 2):
        video.write(cv2.imread(str(project / f'images/{index}.png')))
    video.release()
    assert adapt(images='ride.avi')['images']['used'] == 3


def test_unreadable_images_are_counted_and_the_run_goes_on(project, adapt):
    (project / 'images/empty.jpg').touch()
    images = adapt()['images']
    assert (images['used'], images['skipped']) == (4, 1)
    assert 'empty.jpg' in images['skipped_files'][0]


def test_damage_that_only_decoding_shows_stops_scoring_and_nothing_else(project, adapt):
    damaged = bytearray((project / 'images/1.png').read_bytes())
    damaged[100:5000] = bytes(4900)
    (project / 'images/1.png').write_bytes(damaged)
    assert adapt()['detections']['images'] == 3
    with pytest.raises(InputError, match=r'1\.png'):
        adapt(out='scored', val=project / 'labels.json')


def test_a_refused_threshold_can_be_lowered_and_tried_again(adapt):
    with pytest.raises(InputError, match=r'threshold 0\.99 leaves no pseudo-labels'):
        adapt(cfg_options={'model.labeler.score_thr': 0.99})
    assert adapt()['steps']['kept'] == 2


def test_results_and_inputs_are_not_overwritten(project, adapt):
    adapt()
    with pytest.raises(InputError, match='--resume or --overwrite'):
        adapt()
    with pytest.raises(InputError, match='had other arguments'):
        adapt(resume=True, seed=1)
    with pytest.raises(InputError, match='is an input'):
        adapt(config='out/adapted.py', overwrite=True)
    assert adapt(overwrite=True, seed=1)['seed'] == 1


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (dict(images='nowhere'), 'nowhere does not exist'),
        (dict(config='nothing.py'), 'no config at'),
        (dict(recipe='sfdacca'), r'no shipped recipe \(.*sfdaca'),
        (dict(val='gone.json'), 'cannot read gone.json'),
        (dict(iters=0), '--iters'),
        (dict(cfg_options={'modle.norm': 'live'}), "did you mean 'model'"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(project, adapt, options, message):
    with pytest.raises(InputError, match=message):
        adapt(**options)
    assert not (project / 'out').exists()


def test_a_misspelt_recipe_key_is_named(project, adapt):
    write_config(dict(model=dict(terms={}), custom_hook=[]), project / 'mine.py')
    with pytest.raises(InputError, match="did you mean 'custom_hooks'"):
        adapt(recipe=project / 'mine.py')


def test_after_kill_9_resume_ends_as_an_unbroken_run(project, adapt):
    command = [sys.executable, '-m', 'mmsfdaca', 'adapt', 'detector.py', 'detector.pth', 'images']
    command += ['--recipe', 'sfdaca', '--cfg-options', 'model.labeler.score_thr=0.3']
    with subprocess.Popen([*command, '--out', 'out', '--iters', '24'], cwd=project) as process:
        while process.poll() is None and not saved_checkpoints(project / 'out/run'):
            time.sleep(0.01)
        os.kill(process.pid, signal.SIGKILL)
    assert not (project / 'out/adapted.pth').exists()
    resumed, whole = adapt(iters=24, resume=True), adapt(iters=24, out='whole')
    assert_same_weights(resumed['checkpoint'], whole['checkpoint'])
    assert resumed['health'] == whole['health']


def test_a_diverging_run_hands_the_source_back(project, adapt):
    options = {'model.labeler.score_thr': 0.3, 'optim_wrapper.optimizer.lr': 1e6}
    summary = adapt(cfg_options=options, iters=24)
    assert 'diverged' in summary['stopped'] and summary['steps'] == dict(planned=24, kept=0)
    assert_same_weights(summary['checkpoint'], project / 'detector.pth')
    assert 'Stopped early' in (project / 'out/report.html').read_text()


def test_predict_writes_named_results_and_pictures(project):
    paths = [str(project / name) for name in ('detector.py', 'detector.pth', 'images')]
    outputs = ['--out', str(project / 'results.json'), '--show-dir', str(project / 'shown')]
    command = [sys.executable, '-m', 'mmsfdaca', 'predict', *paths, *outputs, '--score-thr', '0.33']
    subprocess.run(command, check=True)  # a process in which nothing has set mmengine's scope
    results = json.loads((project / 'results.json').read_text())
    everything = mmsfdaca.predict(*paths, batch_size=1)
    expected = [box for box in everything if box['score'] >= 0.33]
    assert 0 < len(results) == len(expected) < len(everything)
    np.testing.assert_allclose(
        [r['bbox'] for r in results], [r['bbox'] for r in expected], atol=0.01
    )
    assert sorted(path.name for path in (project / 'shown').iterdir())[0] == '0.png.jpg'
    assert (
        mmsfdaca.evaluate(project / 'labels.json', project / 'results.json')['counts']['images']
        == 4
    )
    with pytest.raises(SystemExit, match='already exists'):
        main(['predict', *paths, *outputs])


def test_the_schedule_suits_the_number_of_images():
    assert [run_length(images) for images in (50, 400, 50_000)] == [240, 600, 6000]
    assert schedule(240)['epoch_length'] == 20


def test_the_optimiser_follows_the_detectors_own():
    detr = dict(optimizer=dict(type='AdamW', lr=1e-4), clip_grad=dict(max_norm=0.1))
    derived = optimiser_for(detr)
    assert (derived['optimizer']['lr'], derived['clip_grad']) == (1e-5, dict(max_norm=0.1))
    assert optimiser_for(None)['optimizer']['type'] == 'SGD'
