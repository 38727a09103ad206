import numpy as np
import pytest
from mmdet.structures.bbox import HorizontalBoxes

from mmsfdaca.errors import InputError
from mmsfdaca.transforms import RegionConfidenceCrop

TOP_LEFT, TOP_RIGHT = [10, 5, 20, 15], [60, 5, 70, 15]
BOTTOM_LEFT, BOTTOM_RIGHT = [10, 40, 20, 50], [60, 40, 70, 50]


def sample(boxes, scores=None, size=(100, 60), **more):
    """An image whose pixels hold their own x and y, so that a crop tells where it was cut."""
    xs, ys = np.meshgrid(np.arange(size[0]), np.arange(size[1]))
    results = dict(
        img=np.dstack([xs, ys, ys]).astype(np.uint8),
        gt_bboxes=np.array(boxes, np.float32).reshape(-1, 4),
        gt_bboxes_labels=np.arange(len(boxes)),
        **more,
    )
    return results if scores is None else dict(results, gt_scores=np.array(scores, np.float32))


def corner(results):
    return tuple(results['img'][0, 0, :2])


def test_the_highest_mean_wins_and_not_the_highest_sum_or_score():
    boxes = [TOP_LEFT, TOP_LEFT, TOP_RIGHT, TOP_RIGHT, TOP_RIGHT, BOTTOM_RIGHT]
    cropped = RegionConfidenceCrop()(sample(boxes, [0.99, 0.5, 0.7, 0.7, 0.7, 0.8]))
    assert corner(cropped) == (50, 30)
    assert cropped['img_shape'] == cropped['img'].shape[:2] == (30, 50)
    assert cropped['gt_bboxes'].tolist() == [[10, 10, 20, 20]]
    assert cropped['gt_bboxes_labels'].tolist() == [5]
    assert cropped['gt_scores'].tolist() == pytest.approx([0.8])


def test_boxes_under_the_threshold_neither_vote_nor_stay():
    results = sample([TOP_LEFT, TOP_LEFT, BOTTOM_RIGHT], [0.9, 0.1, 0.6])
    assert corner(RegionConfidenceCrop()(results)) == (50, 30)
    cropped = RegionConfidenceCrop(score_thr=0.5)(results)
    assert (corner(cropped), cropped['gt_bboxes_labels'].tolist()) == ((0, 0), [0])


@pytest.mark.parametrize(
    ('boxes', 'expected'),
    [
        ([TOP_RIGHT, BOTTOM_RIGHT, BOTTOM_LEFT, TOP_LEFT], (0, 0)),
        ([TOP_RIGHT, BOTTOM_RIGHT, BOTTOM_LEFT], (0, 30)),
        ([TOP_RIGHT, BOTTOM_RIGHT], (50, 30)),
    ],
)
def test_ties_fall_in_dacas_order(boxes, expected):
    assert corner(RegionConfidenceCrop()(sample(boxes, [0.5] * len(boxes)))) == expected


def test_a_centre_on_a_midline_belongs_nowhere():
    cropped = RegionConfidenceCrop()(sample([[40, 5, 60, 15], BOTTOM_LEFT], [0.9, 0.2]))
    assert corner(cropped) == (0, 30)


def test_without_scores_any_occupied_cell_may_win():
    np.random.seed(0)
    results = sample([TOP_RIGHT, BOTTOM_LEFT, BOTTOM_LEFT])
    crops = [RegionConfidenceCrop()(results) for _ in range(30)]
    assert set(map(corner, crops)) == {(50, 0), (0, 30)}
    assert 'gt_scores' not in crops[0]


@pytest.mark.parametrize(
    ('outsiders', 'boxes', 'ignored'),
    [
        ('drop', [[30, 5, 50, 15]], [False]),
        ('keep', [[30, 5, 50, 15], [45, 20, 50, 28]], [False, False]),
        ('ignore', [[30, 5, 50, 15], [45, 20, 50, 28]], [False, True]),
    ],
)
def test_the_visible_part_of_a_box_centred_elsewhere(outsiders, boxes, ignored):
    results = sample([[30, 5, 60, 15], [45, 20, 75, 28], BOTTOM_RIGHT], [0.9, 0.5, 0.5])
    cropped = RegionConfidenceCrop(outsiders=outsiders)(results)
    assert cropped['gt_bboxes'].tolist() == boxes
    assert cropped['gt_ignore_flags'].tolist() == ignored


def test_an_ignored_box_has_no_vote_and_stays_ignored():
    flags = np.array([True, False, True])
    results = sample([TOP_LEFT, TOP_RIGHT, TOP_RIGHT], [1, 0.3, 0.1], gt_ignore_flags=flags)
    cropped = RegionConfidenceCrop()(results)
    assert (corner(cropped), cropped['gt_ignore_flags'].tolist()) == ((50, 0), [False, True])


def test_other_grids_and_odd_sizes():
    cropped = RegionConfidenceCrop(grid=(2, 3))(sample([[70, 40, 90, 50]], [0.5], size=(101, 61)))
    assert (corner(cropped), cropped['img_shape']) == ((67, 30), (31, 34))


def test_box_objects_stay_box_objects_and_the_input_is_untouched():
    results = sample([BOTTOM_RIGHT], [0.5])
    results['gt_bboxes'] = HorizontalBoxes(results['gt_bboxes'])
    assert RegionConfidenceCrop()(results)['gt_bboxes'].tensor.tolist() == [[10, 10, 20, 20]]
    assert results['gt_bboxes'].tensor.tolist() == [BOTTOM_RIGHT]


def test_no_boxes_and_prob_zero():
    assert RegionConfidenceCrop()(sample([], []))['gt_bboxes'].shape == (0, 4)
    assert RegionConfidenceCrop(prob=0)(sample([TOP_LEFT]))['img'].shape == (60, 100, 3)


def test_scores_out_of_step_with_the_boxes_are_an_error():
    with pytest.raises(InputError, match='gt_scores has 2 entries for 1 boxes'):
        RegionConfidenceCrop()(sample([TOP_LEFT], [0.5, 0.5]))


@pytest.mark.parametrize('options', [dict(grid=(0, 2)), dict(outsiders='cut'), dict(prob=2)])
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        RegionConfidenceCrop(**options)
