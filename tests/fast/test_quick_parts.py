"""Each quick part against the stock one."""

import numpy as np
import pytest
import torch
from mmdet.models import SingleRoIExtractor
from mmdet.models.task_modules import MaxIoUAssigner
from mmengine.registry import init_default_scope
from mmengine.structures import InstanceData
from torchvision.transforms.v2.functional import adjust_hue

from benchmarks.counting import counting, mark
from mmsfdaca.detectors.mmdet.fast.pooling import pool
from mmsfdaca.detectors.mmdet.fast.sampling import assign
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
        both = torch.from_numpy(np.vstack([boxes, ignored]))
        rows = torch.arange(len(both))
        labels = InstanceData(bboxes=both, labels=rows, ignored=rows >= len(boxes))
        matches = assign(assigner, priors, labels)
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


@pytest.mark.parametrize('turns', [-0.5, -0.13, 0, 0.2, 0.5])
def test_hue_is_torchvisions_within_a_grey_level(turns):
    levels = torch.arange(0, 256, 15, dtype=torch.uint8)
    colours = torch.cartesian_prod(levels, levels, levels).T[:, None]
    assert (turn_hue(colours, turns).int() - adjust_hue(colours, turns)).abs().max() <= 1
