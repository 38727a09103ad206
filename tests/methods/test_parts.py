"""The parts that recipes share, and those whose effect a two-step run would not show."""

import copy
from math import exp

import numpy as np
import pytest
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from pytest import approx
from toys import tiny_detector

from mmsfdaca.detectors.modes import batch_norms
from mmsfdaca.engine.schedules import ScaledWarmUp, scaled_ema
from mmsfdaca.methods.asfod import dropout_variance
from mmsfdaca.methods.lods.style_net import StyleNet
from mmsfdaca.models import SourceFreeDetector, Step, View
from mmsfdaca.transforms import Scene
from mmsfdaca.transforms.mosaic import mosaic


@pytest.mark.parametrize(
    ('published', 'steps', 'expected'),
    [
        ((0.9996, 1, 100_000), 100_000, (0.9996, 1)),
        ((0.9996, 1, 100_000), 500_000, (0.9996, 1)),
        ((0.9996, 1, 100_000), 10_000, (0.9996**10, 1)),
        ((0.9996, 1, 100_000), 240, (exp(-1 / 100), 1)),
        ((0.9996, 1, 100_000), 60, (exp(-1 / 30), 1)),
        ((0.9, 1, 3000), 240, (0.9, 1)),
        ((0.99, 2500, 500_000), 50_000, (0.99, 250)),
        ((0.99, 2500, 500_000), 100, (exp(-1 / 50), 1)),
    ],
)
def test_a_teacher_schedule_scales_with_the_run(published, steps, expected):
    assert scaled_ema(*published, steps) == approx(expected)


@pytest.mark.parametrize(
    ('length', 'rates'),
    [
        (1000, [0.125, 0.25, 0.375, 0.5, 0.625]),
        (50, [0.25, 0.5, 0.75, 1, 1]),
        (2, [0.5, 1, 1, 1, 1]),
    ],
)
def test_a_warm_up_scales_with_the_run(length, rates):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
    scheduler = ScaledWarmUp(optimizer, steps=8, published_steps=100, end=length, by_epoch=False)
    for rate in rates:
        assert optimizer.param_groups[0]['lr'] == approx(rate)
        optimizer.step()
        scheduler.step()


@pytest.mark.parametrize('seed', range(5))
def test_a_mosaics_boxes_cover_their_own_pixels(seed):
    np.random.seed(seed)
    scenes = []
    for label, side in enumerate([80, 60, 100, 80]):
        image = torch.zeros(3, side, side, dtype=torch.uint8)
        low, high = side // 4, 3 * side // 4
        image[:, low:high, low:high] = 50 * (label + 1)
        box = torch.tensor([[low, low, high, high]]).float()
        scenes.append(Scene(image, InstanceData(bboxes=box, labels=torch.tensor([label]))))
    result = mosaic(scenes)
    painted = torch.zeros(80, 80)
    for box, label in zip(result.instances.bboxes.round().int(), result.instances.labels):
        painted[box[1] : box[3], box[0] : box[2]] = 50 * (label + 1)
    assert painted.any()
    assert ((painted - result.image[0]).abs() > 25).float().mean() < 0.04  # blurred edges


def tiny_model(labeler, **options):
    torch.manual_seed(0)
    terms = dict(plain=dict(type='SelfTraining'))
    labeler = dict(type=labeler, score_thr=0)
    return SourceFreeDetector(tiny_detector(), labeler, terms, precision='fp32', **options)


def noise(seed=0):
    generator = torch.Generator().manual_seed(seed)
    return View([torch.randint(256, (3, 64, 96), generator=generator).byte()], [{}])


def test_sf_uts_teacher_labels_by_the_batchs_statistics():
    model, view = tiny_model('BatchStatisticsThreshold', norm='live'), noise()
    reference = copy.deepcopy(model.teacher)
    for layer, learning in zip(batch_norms(reference), batch_norms(model.student)):
        if learning.training:
            layer.running_mean = layer.running_var = None  # torch then uses the batch's
    sample = DetDataSample(metainfo=dict(img_shape=(64, 96), scale_factor=(1, 1)))
    batch = reference.data_preprocessor(dict(inputs=view.images, data_samples=[sample]))
    with torch.no_grad():
        [expected] = reference.predict(batch['inputs'], batch['data_samples'])

    [found] = model.labeler(Step(model, view), 'teacher')
    torch.testing.assert_close(found.scores, expected.pred_instances.scores)
    assert not any(layer.training for layer in model.teacher.modules())


def test_fixed_labels_are_made_once_for_each_image():
    model = tiny_model('FixedLabels')
    [first] = Step(model, noise(0)).labels('teacher')
    model.teacher.roi_head.bbox_head.fc_cls.bias.data[-1] = 100  # now it finds nothing
    [again], [other] = (Step(model, noise(seed)).labels('teacher') for seed in (0, 1))
    assert len(first) > 0 == len(other)
    assert torch.equal(first.bboxes, again.bboxes)


def test_dropout_is_injected_for_the_split_alone():
    model = tiny_model('ScoreThreshold')
    before = model.run('teacher', noise()).predict()[0].scores
    assert dropout_variance(model.run('teacher', noise()), passes=5) > 1e-12
    assert torch.equal(model.run('teacher', noise()).predict()[0].scores, before)


def test_the_style_net_keeps_any_size_and_changes_nothing_at_strength_zero():
    net = StyleNet(tiny_model('ScoreThreshold').teacher)
    images = noise().images[0][None, :, :45, :83].float()
    assert torch.equal(net(images, strength=0), images)
    assert not torch.equal(net(images, strength=1), images)
