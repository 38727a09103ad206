"""The rules that no reference shares, on scenes small enough to work out by hand."""

import pytest
from evaluation.scenes import NOWHERE, A, B, C, annotations, result
from pytest import approx

from mmsfdaca.apis.evaluate import evaluate
from mmsfdaca.errors import InputError


@pytest.mark.parametrize(
    ('interpolation', 'expected'),
    [
        ('all-point', (1 + 2 / 3) / 3),
        ('11-point', (4 + 3 * 2 / 3) / 11),
        ('101-point', (34 + 33 * 2 / 3) / 101),
    ],
)
def test_hit_miss_hit_among_three_boxes(save, interpolation, expected):
    gt = save(annotations([(1, A), (1, B), (1, C)]))
    results = [result(1, A, 0.9), result(1, NOWHERE, 0.8), result(1, B, 0.7)]
    summary = evaluate(gt, results, interpolation=interpolation)
    assert summary['mAP'] == summary['center_mAP'] == approx(100 * expected)
    assert interpolation in summary['protocol']['mAP']


def test_only_coco_and_the_centre_rule_offer_a_second_choice(save):
    gt = save(annotations([(1, A), (1, [2, 0, 10, 10])]))
    twice = [result(1, A, 0.9), result(1, A, 0.8)]
    assert evaluate(gt, twice)['mAP'] == 50
    assert evaluate(gt, twice)['center_mAP'] == 100
    assert evaluate(gt, twice, interpolation='101-point')['mAP'] == 100


@pytest.mark.parametrize(
    ('bbox', 'category', 'expected'),
    [([4, 4, 2, 2], 1, 100), ([9, 9, 2, 2], 1, 100), ([9.1, 4, 2, 2], 1, 0), ([4, 4, 2, 2], 2, 0)],
    ids=['inside', 'on the corner', 'just outside', 'another class'],
)
def test_centre_rule(save, bbox, category, expected):
    gt = save(annotations([(1, A)], classes=['car', 'bus']))
    summary = evaluate(gt, [result(1, bbox, 0.9, category_id=category)])
    assert (summary['mAP'], summary['center_mAP']) == (0, expected)


@pytest.mark.parametrize('flag', ['iscrowd', 'ignore'])
def test_a_crowd_is_not_to_be_found_and_absorbs_any_number_of_predictions(save, flag):
    gt = save(annotations([(1, A), (1, [20, 0, 60, 30], {flag: 1})]))
    summary = evaluate(gt, [result(1, B, 0.9), result(1, C, 0.8), result(1, A, 0.7)])
    assert summary['mAP'] == summary['center_mAP'] == 100
    assert summary['sensitivity']['0.05'] == 1


def test_a_class_with_no_true_box_is_left_out_but_one_never_predicted_counts(save):
    gt = save(annotations([(1, A), (1, B, {'category_id': 2})], classes=['car', 'bus', 'tram']))
    summary = evaluate(gt, [result(1, A, 0.5), result(1, C, 0.9, category_id=3)], metric='ap')
    assert summary['AP'] == {'car': 100, 'bus': 0, 'tram': None}
    assert summary['mAP'] == 50
    assert summary['warnings'] == ['never predicted, and so counted in the mean with AP 0: bus']


def test_nothing_to_find_is_an_error(save):
    with pytest.raises(InputError, match='no true box of car'):
        evaluate(save(annotations([])), [result(1, A, 0.9)])


@pytest.fixture
def four_lesions(save):
    """Four images. The third has no lesion, and the fourth no prediction either."""
    gt = save(annotations([(1, A), (1, B), (2, A), (2, B)], images=4))
    return gt, [
        result(1, A, 0.9),  # true: 1/4 found at 0 false per image
        result(1, A, 0.8),  # a repeat
        result(1, B, 0.7),  # true: 2/4 at 0
        result(2, A, 0.6),  # true, tied with ...
        result(3, A, 0.6),  # ... a false one: 3/4 at 0.25
        result(3, B, 0.4),  # false: 3/4 at 0.5
        result(2, B, 0.3),  # true: 4/4 at 0.5
    ]


def test_froc_ignores_repeats_moves_ties_together_and_counts_every_image(four_lesions):
    summary = evaluate(*four_lesions)
    assert summary['sensitivity'] == {'0.05': 0.5, '0.3': 0.75, '0.5': 1, '1.0': 1}
    assert summary['threshold'] == {'0.05': 0.7, '0.3': 0.6, '0.5': 0.3, '1.0': 0.3}


def test_froc_can_count_repeats_as_false(four_lesions):
    summary = evaluate(*four_lesions, repeats_false=True)
    assert summary['sensitivity'] == {'0.05': 0.25, '0.3': 0.5, '0.5': 0.75, '1.0': 1}


def test_froc_can_interpolate(four_lesions):
    assert evaluate(*four_lesions, rates=[0.125], linear_froc=True)['sensitivity'] == {
        '0.125': 0.625
    }


def test_a_curve_that_ends_early_is_reported(four_lesions):
    (warning,) = evaluate(*four_lesions)['warnings']
    assert 'ends at 0.5 false positives per image, so the sensitivity at 1.0 is' in warning
    assert 'lowest score 0.3, most boxes in an image 3' in warning
    assert not evaluate(*four_lesions, rates=[0.5])['warnings']


def test_no_threshold_keeps_within_a_rate_that_the_top_score_exceeds(save):
    summary = evaluate(save(annotations([(1, A)])), [result(1, B, 0.9), result(1, A, 0.8)])
    assert summary['sensitivity'] == {'0.05': 0, '0.3': 0, '0.5': 0, '1.0': 1}
    assert summary['threshold'] == {'0.05': None, '0.3': None, '0.5': None, '1.0': 0.8}


def test_classification_from_the_highest_score(save):
    gt = save(annotations([(1, A), (2, A)], images=4))
    scores = [(1, 0.9), (1, 0.1), (2, 0.3), (3, 0.5)]
    summary = evaluate(gt, [result(image, NOWHERE, score) for image, score in scores])
    assert (summary['AUC'], summary['F1']) == (3 / 4, 2 / 4)
    assert (summary['tuned_F1'], summary['tuned_F1_threshold']) == (4 / 5, 0.3)


def test_auc_is_undefined_with_one_class_present(save):
    summary = evaluate(save(annotations([(1, A)])), [result(1, A, 0.9)])
    assert summary['AUC'] is None
    assert 'AUC is undefined: every image has a true box' in summary['warnings']


def test_no_predictions_gives_every_figure_at_zero_and_one_warning(save):
    summary = evaluate(save(annotations([(1, A)], images=2)), [])
    assert [summary[key] for key in ('mAP', 'center_mAP', 'F1', 'AUC', 'tuned_F1')] == [0] * 5
    assert summary['sensitivity'] == dict.fromkeys(['0.05', '0.3', '0.5', '1.0'], 0)
    assert len(summary['warnings']) == 1
