"""Small detectors and batches for comparing the package with stock MMDetection."""

import copy

import cv2
import numpy as np
import pytest
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from toys import tiny_detector, under

from mmsfdaca.config import load_config, load_recipe
from mmsfdaca.detectors.mmdet.detector import build_network

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')
DEVICES = ['cpu', pytest.param('cuda', marks=needs_gpu)]
THIN_RESNET = {'backbone.base_channels': 4, 'backbone.stem_channels': 4}


def pyramid(options=None):
    """The mini benchmark's Faster R-CNN with an FPN, much thinner."""
    thin = {
        **THIN_RESNET,
        'neck.in_channels': [8, 16],
        'rpn_head.anchor_generator.scales': [1, 3],
        'roi_head.bbox_roi_extractor.finest_scale': 12,
        'roi_head.bbox_head.num_classes': 2,
        'train_cfg.rpn.sampler.num': 32,
        'train_cfg.rcnn.sampler.num': 16,
        'test_cfg.rcnn.max_per_img': 15,
    }
    options = under('detector', thin | (options or {}))
    return load_config('_base_/models/faster_rcnn_r18', options)['detector']


def dense():
    """An FCOS, whose loss all-reduces across the ranks, on the same trunk."""
    trunk = {key: pyramid()[key] for key in ('data_preprocessor', 'backbone', 'neck')}
    prior = dict(type='Normal', layer='Conv2d', std=0.05, bias=1.0)
    head = dict(
        type='FCOSHead',
        num_classes=2,
        in_channels=64,
        feat_channels=32,
        stacked_convs=1,
        strides=[8, 16, 32],
        regress_ranges=((-1, 32), (32, 64), (64, 1e8)),
        init_cfg=prior,
    )
    test_cfg = dict(score_thr=0.05, nms=dict(type='nms', iou_threshold=0.5), max_per_img=15)
    return dict(type='FCOS', **trunk, bbox_head=head, test_cfg=test_cfg)


DETECTORS = {
    'vgg': lambda: tiny_detector(batch_norm=False),
    'pyramid': pyramid,
    'frozen resnet stem': lambda: pyramid({'backbone.frozen_stages': 1}),
    'dense': dense,
}


def stock_pair(config, device='cpu'):
    """A teacher and a student with random weights, which differ wherever they are trainable."""
    torch.manual_seed(0)
    teacher = build_network(config)
    teacher.init_weights()
    student = copy.deepcopy(teacher)
    with torch.no_grad():
        for weight in student.parameters():
            if weight.requires_grad:
                weight += 0.01 * torch.randn_like(weight)
        for name, weight in [*teacher.named_parameters(), *student.named_parameters()]:
            if name in ('rpn_head.rpn_conv.weight', 'rpn_head.rpn_cls.weight'):
                weight *= 6  # or scores lie so close that rounding decides their order
    return teacher.to(device), student.to(device)


def adapter(config, teacher, student, threshold=0.3, precision='fp32', **options):
    """The shipped SF-DACA recipe, holding these networks' weights."""
    recipe = dict(load_recipe('sfdaca')['model'], detector=config, precision=precision, **options)
    recipe['labeler']['score_thr'] = threshold
    model = MODELS.build(recipe)
    model.teacher.load_state_dict(teacher.state_dict())
    model.student.load_state_dict(student.state_dict())
    return model.to(teacher.data_preprocessor.device)


def pictures(*sizes):
    rng = np.random.default_rng(0)
    return [cv2.resize(rng.integers(0, 256, (12, 16, 3), np.uint8), size) for size in sizes]


def as_batch(images, device='cpu'):
    inputs = [torch.from_numpy(image).permute(2, 0, 1).to(device) for image in images]
    return dict(inputs=inputs, data_samples=[DetDataSample() for _ in images])


def assert_same_gradients(ours, stock):
    for (name, mine), theirs in zip(ours.named_parameters(), stock.parameters(), strict=True):
        if theirs.grad is None:
            assert mine.grad is None, name
        else:
            assert (mine.grad - theirs.grad).norm() <= 1e-3 * theirs.grad.norm() + 1e-7, name
