"""Each quick part against the stock one."""

import numpy as np
import pytest
import torch
from fast_cases import DETECTORS, adapter, as_batch, pictures, stock_pair
from mmdet.models import DetDataPreprocessor, SingleRoIExtractor
from mmdet.models.task_modules import MaxIoUAssigner
from mmengine.registry import init_default_scope
from mmengine.structures import InstanceData
from torchvision.transforms.v2.functional import adjust_hue

from benchmarks.counting import counting, mark
from mmsfdaca.engine.teacher import blend
from mmsfdaca.models import Step, View
from mmsfdaca.models.fast.inputs import preprocess
from mmsfdaca.models.fast.pooling import pool
from mmsfdaca.models.fast.sampling import Truth, assign
from mmsfdaca.transforms.photometric import turn_hue


@pytest.fixture(autouse=True)
def scope():
    init_default_scope('mmdet')


def random_boxes(rng, count):
    """On a coarse grid, so that many overlaps tie."""
    corners = rng.integers(-2, 12, (count, 2))
    return 8 * np.hstack([corners, corners + rng.integers(1, 7, (count, 2))]).astype(np.float32)


def test_assignment_is_the_stock_one():
    rng = np.random.default_rng(0)
    for _ in range(200):
        priors, boxes, ignored = (random_boxes(rng, rng.integers(most)) for most in (80, 8, 3))
        assigner = MaxIoUAssigner(
            pos_iou_thr=rng.choice([0.5, 0.7]).item(),
            neg_iou_thr=rng.choice([0.3, 0.5]).item(),
            min_pos_iou=rng.choice([0, 0.3]).item(),
            ignore_iof_thr=rng.choice([-1, 0.5]).item(),
            match_low_quality=rng.random() < 0.7,
        )
        expected = assigner.assign(
            InstanceData(priors=torch.from_numpy(priors)),
            InstanceData(bboxes=torch.from_numpy(boxes), labels=torch.zeros(len(boxes)).long()),
            InstanceData(bboxes=torch.from_numpy(ignored)),
        )
        matches = assign(assigner, priors, Truth(boxes, np.zeros(len(boxes)), ignored))
        assert matches.tolist() == (expected.gt_inds - 1).tolist()


@pytest.mark.parametrize('as_on_a_gpu', [False, True])
def test_pooling_is_the_stock_one_for_boxes_that_leave_the_image(as_on_a_gpu):
    rng = np.random.default_rng(0)
    layer = dict(type='RoIAlign', output_size=(3, 4), sampling_ratio=2)
    extractor = SingleRoIExtractor(layer, 5, [4, 8, 16], finest_scale=10)
    features = [torch.randn(2, 5, 64 // s, 96 // s, requires_grad=True) for s in (4, 8, 16)]
    boxes = random_boxes(rng, 60) + rng.random((60, 4))
    rois = np.column_stack([rng.integers(2, size=60), boxes]).astype(np.float32)
    expected = extractor(features, torch.from_numpy(rois))
    with counting() as counts:
        pooled = pool(extractor, mark(features, as_on_a_gpu), rois)
    assert any('embedding_bag' in call for call in counts.calls) != as_on_a_gpu and not counts.waits
    torch.testing.assert_close(pooled, expected, atol=1e-4, rtol=0)
    gradients = (torch.autograd.grad(out.square().sum(), features) for out in (pooled, expected))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize('options', [dict(bgr_to_rgb=True, pad_size_divisor=32), dict(pad_value=3)])
def test_preprocessing_is_the_stock_one(options):
    preprocessor = DetDataPreprocessor([10, 20, 30], [2, 3, 4], **options)
    view = View.of(*as_batch(pictures((50, 20), (33, 41))).values())
    inputs, metas = preprocess(preprocessor, view.images, view.samples())
    expected = preprocessor(dict(inputs=view.images, data_samples=view.samples()))
    assert inputs.equal(expected['inputs'])
    assert metas == [sample.metainfo for sample in expected['data_samples']]


@pytest.mark.parametrize('turns', [-0.5, -0.13, 0, 0.2, 0.5])
def test_hue_is_torchvisions_within_a_grey_level(turns):
    levels = torch.arange(0, 256, 15, dtype=torch.uint8)
    colours = torch.cartesian_prod(levels, levels, levels).T[:, None]
    assert (turn_hue(colours, turns).int() - adjust_hue(colours, turns)).abs().max() <= 1


def convolutions_saved(model):
    """By a step's two passes, which must give the features of two separate ones."""
    view = View.of(*as_batch(pictures((96, 64))).values())
    features, calls = [], []
    for run in (Step(model, view).run, model.run):
        with counting() as counts:
            features.append([run(net, view).features for net in ('teacher', 'student')])
        calls.append(counts.calls['convolution'])
    torch.testing.assert_close(*features, rtol=0, atol=0)
    return calls[1] - calls[0]


@pytest.mark.parametrize(('name', 'saved'), [('vgg', 4), ('frozen resnet stem', 5), ('pyramid', 0)])
def test_the_frozen_stem_runs_once_while_both_networks_agree_on_it(name, saved):
    model = adapter(config := DETECTORS[name](), *stock_pair(config))
    assert convolutions_saved(model) == saved
    blend(model.teacher, model.student, 0.9)
    assert convolutions_saved(model) == saved
    with torch.no_grad():
        next(model.student.parameters()).mul_(2)
    assert convolutions_saved(model) == 0


def test_a_stem_that_is_hooked_or_has_live_statistics_is_not_shared():
    model = adapter(config := DETECTORS['frozen resnet stem'](), *stock_pair(config))
    with model.student.backbone.conv1.register_forward_hook(lambda _, __, output: -output):
        assert convolutions_saved(model) == 0
    model.student.backbone.bn1.train()
    assert convolutions_saved(model) == 0
