import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.structures.mask import BitmapMasks, PolygonMasks
from mmengine.registry import init_default_scope
from mmengine.runner import Runner
from toys import CLASSES, write_images

from mmsfdaca.transforms import QuadComposite, RegionConfidenceCrop, StrongAugment
from mmsfdaca.transforms.photometric import colour_jitter, grey


@pytest.fixture(autouse=True, scope='module')
def scope():
    init_default_scope('mmdet')


def white_box_on_black(width, height, box):
    mask = np.zeros((height, width), np.uint8)
    mask[box[1] : box[3], box[0] : box[2]] = 1
    return dict(
        img=np.dstack([mask * 255] * 3),
        gt_bboxes=np.array([box], np.float32),
        gt_bboxes_labels=np.array([3]),
        gt_scores=np.array([0.75], np.float32),
        gt_masks=BitmapMasks(mask[None], height, width),
    )


@st.composite
def scenes(draw):
    width, height = draw(st.integers(100, 181)), draw(st.integers(100, 161))
    left, top = draw(st.integers(0, width - 26)), draw(st.integers(0, height - 26))
    return white_box_on_black(width, height, [left, top, left + 25, top + 25])


@given(scenes(), st.tuples(st.integers(1, 3), st.integers(1, 3)), st.integers(0, 10_000))
def test_every_composite_box_lies_on_its_objects_pixels(results, grid, seed):
    np.random.seed(seed)
    cell = RegionConfidenceCrop(grid=grid)(results)
    composite = QuadComposite(grid)(cell)
    rows, columns = cell['img_shape']
    assert (
        composite['img_shape'] == composite['img'].shape[:2] == (grid[0] * rows, grid[1] * columns)
    )
    assert len(composite['gt_bboxes']) == len(cell['gt_bboxes']) * grid[0] * grid[1]
    assert set(composite['gt_bboxes_labels']) <= {3} and set(composite['gt_scores']) <= {0.75}
    for box, mask in zip(composite['gt_bboxes'], composite['gt_masks'].masks, strict=True):
        left, top, right, bottom = box.astype(int)
        assert mask[top:bottom, left:right].all() and mask.sum() == (right - left) * (bottom - top)
        # Blur and pixelation soften a rim of up to two pixels.
        assert composite['img'][top + 2 : bottom - 2, left + 2 : right - 2].min() > 128


def test_tiles_and_boxes_by_hand_with_a_stock_transform():
    results = white_box_on_black(10, 6, [1, 2, 4, 5])
    composite = QuadComposite((1, 2), [dict(type='RandomFlip', prob=1.0)])(results)
    assert composite['gt_bboxes'].tolist() == [[6, 2, 9, 5], [16, 2, 19, 5]]
    assert np.array_equal(composite['img'], np.tile(results['img'][:, ::-1], (1, 2, 1)))


def test_a_small_tile_leaves_filler_of_the_images_mean():
    results = white_box_on_black(10, 10, [0, 0, 4, 10])
    composite = QuadComposite((1, 1), [dict(type='Resize', scale=(5, 5))])(results)
    assert composite['gt_bboxes'].tolist() == [[0, 0, 2, 5]]
    assert (composite['img'][5:] == 102).all() and (composite['img'][:, 5:] == 102).all()


def test_scores_follow_the_boxes_that_a_stock_transform_keeps():
    results = dict(
        img=np.zeros((20, 20, 3), np.uint8),
        gt_bboxes=np.array([[0, 0, 2, 2], [5, 5, 15, 15]], np.float32),
        gt_bboxes_labels=np.array([7, 4]),
        gt_scores=np.array([0.25, 0.5], np.float32),
    )
    only_large = dict(type='FilterAnnotations', min_gt_bbox_wh=(5, 5))
    composite = QuadComposite((2, 1), [only_large])(results)
    assert composite['gt_scores'].tolist() == [0.5, 0.5]
    assert composite['gt_bboxes_labels'].tolist() == [4, 4]


def test_each_tile_is_its_own_draw():
    np.random.seed(1)
    image = np.random.randint(256, size=(16, 16, 3), dtype=np.uint8)
    tiles = QuadComposite()(dict(img=image))['img'].reshape(2, 16, 2, 16, 3).swapaxes(1, 2)
    assert len({tile.tobytes() for row in tiles for tile in row}) == 4


@pytest.mark.parametrize('shape', [(31, 17, 3), (31, 17), (1, 1, 3)])
@pytest.mark.parametrize('dtype', [np.uint8, np.float32])
def test_the_strong_view_keeps_shape_type_boxes_and_polygons(shape, dtype):
    np.random.seed(0)
    polygons = PolygonMasks([[np.array([0, 0, 1, 0, 1, 1.0])]], *shape[:2])
    image = np.random.randint(256, size=shape).astype(dtype)
    results = dict(img=image.copy(), gt_bboxes=np.array([[0.0, 0, 1, 1]]), gt_masks=polygons)
    views = [StrongAugment()(results) for _ in range(10)]
    assert {(view['img'].shape, view['img'].dtype.type) for view in views} == {(shape, dtype)}
    assert all(view['gt_bboxes'].tolist() == [[0, 0, 1, 1]] for view in views)
    assert all(view['gt_masks'] is polygons for view in views)
    assert any((view['img'] != image).any() for view in views)
    assert np.array_equal(results['img'], image)


def test_colour_work_knows_that_images_are_bgr():
    blue = torch.tensor([255, 0, 0], dtype=torch.uint8).view(3, 1, 1)
    assert grey(blue).flatten().tolist() == [29, 29, 29]  # 0.114 * 255
    assert torch.equal(colour_jitter(blue, strength=0, hue=0), blue)


def test_in_a_stock_pipeline_with_workers(tmp_path):
    pipeline = [
        dict(type='LoadImageFromFile'),
        dict(type='LoadAnnotations'),
        dict(type='PhotoMetricDistortion'),
        dict(type='RegionConfidenceCrop'),
        dict(type='QuadComposite'),
        dict(type='StrongAugment'),
        dict(type='RandomFlip', prob=0.5),
        dict(type='PackDetInputs'),
    ]
    dataset = dict(
        type='CocoDataset',
        ann_file=str(write_images(tmp_path)),
        data_prefix=dict(img=str(tmp_path)),
        metainfo=dict(classes=CLASSES),
        pipeline=pipeline,
    )
    config = dict(dataset=dataset, sampler=dict(type='DefaultSampler'), batch_size=4, num_workers=1)
    [batch] = Runner.build_dataloader(config, seed=0)
    assert [image.shape for image in batch['inputs']] == [(3, 64, 96)] * 4
    assert [sample.img_shape for sample in batch['data_samples']] == [(64, 96)] * 4
    assert [len(sample.gt_instances) for sample in batch['data_samples']] == [4] * 4
