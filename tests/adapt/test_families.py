"""MMDetection's own configs, shrunk, through `adapt` and back into stock MMDetection."""

import numpy as np
import pytest
import torch
from mmdet.apis import DetInferencer, inference_detector, init_detector
from mmengine.config import Config
from mmengine.utils import get_installed_path
from toys import CLASSES, write_config, write_images

import mmsfdaca
from mmsfdaca.checkpoint import detector_weights, read_checkpoint
from mmsfdaca.config import load_config
from mmsfdaca.config.text import nested_dicts
from mmsfdaca.detectors.mmdet.detector import build_network
from mmsfdaca.detectors.modes import batch_norms
from mmsfdaca.engine.runner import saved_checkpoints

ROOT = f'{get_installed_path("mmdet")}/.mim/configs'
FAMILIES = {
    'faster': 'faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py',
    'cascade': 'cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco.py',
    'mask': 'mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py',
    'retinanet': 'retinanet/retinanet_r50_fpn_1x_coco.py',
    'fcos': 'fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py',
    'rtmdet': 'rtmdet/rtmdet_tiny_8xb32-300e_coco.py',
    'yolox': 'yolox/yolox_tiny_8xb8-300e_coco.py',
    'detr': 'detr/detr_r50_8xb2-150e_coco.py',
    'dino': 'dino/dino-4scale_r50_8xb2-12e_coco.py',
}
SMALLER = dict(
    num_classes=2,
    num_layers=1,
    num_queries=10,
    num_dn_queries=4,
    feedforward_channels=32,
    fc_out_channels=32,
    stacked_convs=1,
    num_convs=1,
    nms_pre=50,
    max_per_img=10,
    num=16,
    score_thr=0.0,
)


def shrunk(family):
    config = load_config(f'{ROOT}/{FAMILIES[family]}')
    model = config['model']
    for part in nested_dicts(model):
        part.update({key: value for key, value in SMALLER.items() if key in part})
        if family not in ('rtmdet', 'yolox', 'detr', 'dino'):
            widths = ('in_channels', 'out_channels', 'feat_channels', 'conv_out_channels')
            part.update({key: 64 for key in widths if part.get(key) == 256})
    if model['backbone']['type'] == 'ResNet':
        model['backbone'].update(base_channels=4, stem_channels=4)
        model['neck']['in_channels'] = [width // 16 for width in model['neck']['in_channels']]
    for step in nested_dicts(config['test_dataloader']):
        step.update({key: (160, 160) for key in ('scale', 'size') if key in step})
    config['test_dataloader']['dataset']['metainfo'] = dict(classes=CLASSES)
    return config


def write_weights(model, path):
    """Seeded and random, with the BatchNorm statistics that keep activations alive."""
    torch.manual_seed(0)
    detector = build_network(model)
    if hasattr(detector, 'level_embed'):  # DINO builds it on uninitialised memory
        torch.nn.init.normal_(detector.level_embed)
    for layer in batch_norms(detector):
        layer.train().momentum = 1
    images = list(torch.randint(256, (2, 3, 160, 160)).byte())
    with torch.no_grad():
        features = detector.extract_feat(detector.data_preprocessor(dict(inputs=images))['inputs'])
        if batch_norms(getattr(detector, 'bbox_head', torch.nn.Module())):
            detector.bbox_head(features)
    for layer in batch_norms(detector):
        layer.running_var *= 1.5  # or other images overflow YOLOX's exponential
    torch.save(dict(state_dict=detector.state_dict()), path)


@pytest.mark.parametrize(
    ('family', 'recipe'),
    [
        *((family, 'auto') for family in FAMILIES),
        *((family, 'sfdaca') for family in ('mask', 'rtmdet', 'yolox', 'dino')),
    ],
)
def test_a_family_adapts_and_opens_in_stock_mmdetection(family, recipe, tmp_path):
    config = shrunk(family)
    write_images(tmp_path, count=2, size=(160, 90))
    write_weights(config['model'], tmp_path / 'source.pth')
    summary = mmsfdaca.adapt(
        write_config(config, tmp_path / 'source.py'),
        tmp_path / 'source.pth',
        tmp_path / 'images',
        tmp_path / 'out',
        recipe=recipe,
        iters=2,
        cfg_options={
            'default_hooks.guard.action': 'warn',
            'model.precision': 'fp32',
            **{'sfdaca': {'model.labeler.score_thr': 0}, 'auto': {'model.labeler.tones': []}}[
                recipe
            ],
        },
    )
    assert summary['steps']['kept'] == 2

    trained = detector_weights(read_checkpoint(saved_checkpoints(tmp_path / 'out/run')[-1]))
    source = read_checkpoint(tmp_path / 'source.pth')['state_dict']
    stock = init_detector(summary['config'], summary['checkpoint'], device='cpu')
    torch.testing.assert_close(stock.state_dict(), trained, rtol=0, atol=0)
    assert any(not torch.equal(weight, source[name]) for name, weight in stock.named_parameters())
    assert stock.dataset_meta['classes'] == CLASSES

    image = str(tmp_path / 'images/0.png')
    ours = mmsfdaca.predict(
        tmp_path / 'out/config.py', saved_checkpoints(tmp_path / 'out/run')[-1], image
    )
    found = inference_detector(stock, image).pred_instances
    [inferred] = DetInferencer(
        summary['config'], summary['checkpoint'], device='cpu', show_progress=False
    )(image)['predictions']
    assert len(ours) == len(found) > 0
    np.testing.assert_allclose([box['score'] for box in ours], found.scores, atol=1e-4)
    np.testing.assert_allclose(inferred['bboxes'], found.bboxes, atol=1e-2)
    corners = [box['bbox'][:2] for box in ours]
    assert (
        np.abs(np.array(corners)[:, None] - found.bboxes[:, :2].numpy()).sum(2).min(1).max() < 0.1
    )
    assert ('masks' in found) == (family == 'mask')
    exported = Config.fromfile(summary['config'])
    assert (
        exported.model.type == config['model']['type']
        and exported.load_from == summary['checkpoint']
    )
    for key in (
        'train_dataloader',
        'train_cfg',
        'optim_wrapper',
        'param_scheduler',
        'test_evaluator',
    ):
        assert exported[key] == config[key]
