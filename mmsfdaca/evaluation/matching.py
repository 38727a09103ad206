"""Which prediction finds which true box: the one routine behind every measure."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mmsfdaca.coco import Boxes
from mmsfdaca.evaluation.eval_set import EvalSet

# Pairs of boxes compared at once: enough to hide Python's cost, few enough to stay in the cache.
PAIRS_AT_ONCE = 2**14


@dataclass(frozen=True)
class HitRule:
    """When a prediction hits a box of its image and class.

    Args:
        iou: The least IoU of a hit. With `None`, the predicted centre must lie in the box.
        second_choice: Whether a prediction whose best box is taken may have another that it
            hits. COCO allows that and PASCAL VOC does not.
    """

    iou: float | None = None
    second_choice: bool = True

    def hits(self, predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
        if self.iou is None:
            return _centre_inside(predicted, true)
        return _iou(predicted, true) >= self.iou

    def falls_in(self, predicted: np.ndarray, region: np.ndarray) -> np.ndarray:
        """A region may hold many objects, so the overlap is a share of the prediction alone."""
        if self.iou is None:
            return _centre_inside(predicted, region)
        shared = _intersection(predicted, region)
        return (shared > 0) & (shared >= self.iou * _area(predicted))


@dataclass(frozen=True)
class Matches:
    """What became of each prediction. One that is none of these three is plainly false."""

    true: np.ndarray  # the first to find its box
    repeat: np.ndarray  # hit only boxes that were already found
    ignored: np.ndarray  # found nothing new, in an ignored region
    finders: np.ndarray  # for each true box, the prediction that found it, or -1


def match(eval_set: EvalSet, rule: HitRule) -> Matches:
    """From the highest score down, each prediction takes the free box that it overlaps most."""
    predictions, truth = eval_set.predictions, eval_set.truth
    rows, boxes = _pairs(predictions, truth, rule.hits)
    overlaps = _iou(_columns(predictions, rows), _columns(truth, boxes))
    # Between equal overlaps COCO takes the last box and VOC the first.
    order = np.lexsort((-boxes if rule.second_choice else boxes, -overlaps, rows))
    if not rule.second_choice:
        order = order[np.diff(rows[order], prepend=-1) != 0]

    found_by, satisfied = [-1] * len(truth), -1
    for row, box in zip(rows[order].tolist(), boxes[order].tolist()):
        if row != satisfied and found_by[box] < 0:
            found_by[box] = satisfied = row
    finders = np.array(found_by, dtype=int)

    true, hit, in_region = np.zeros((3, len(predictions)), dtype=bool)
    true[finders[finders >= 0]] = True
    hit[rows] = True
    in_region[_pairs(predictions, eval_set.ignored, rule.falls_in)[0]] = True
    return Matches(true, hit & ~true & ~in_region, in_region & ~true, finders)


def _pairs(
    predictions: Boxes, targets: Boxes, test: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """The rows, (2, n), of each prediction and target of one image and class that pass `test`."""
    if not len(predictions) or not len(targets):
        return np.empty((2, 0), dtype=int)
    classes = max(predictions.labels.max(), targets.labels.max()) + 1
    keys, target_keys = (boxes.images * classes + boxes.labels for boxes in (predictions, targets))
    # In key order a target's predictions are one run, and neighbouring targets share theirs.
    by_key, rows = np.argsort(keys), np.argsort(target_keys)
    keys, target_keys = keys[by_key], target_keys[rows]
    starts = np.searchsorted(keys, target_keys, 'left')
    counts = np.searchsorted(keys, target_keys, 'right') - starts

    passed = []
    cuts = np.flatnonzero(np.diff(counts.cumsum() // PAIRS_AT_ONCE)) + 1
    for row, start, count in zip(*(np.split(column, cuts) for column in (rows, starts, counts))):
        runs = np.arange(count.sum()) + np.repeat(start - (count.cumsum() - count), count)
        pairs = np.stack([by_key[runs], row.repeat(count)])
        passes = test(_columns(predictions, pairs[0]), _columns(targets, pairs[1]))
        passed.append(pairs.compress(passes, axis=1))
    return np.concatenate(passed, axis=1)


def _columns(boxes: Boxes, rows: np.ndarray) -> np.ndarray:
    """Corners as a (4, n) array, which the functions here compare column by column."""
    return boxes.corners.take(rows, axis=0).T.copy()


def _area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[2] - boxes[0]) * (boxes[3] - boxes[1])


def _intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    sides = np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])
    return np.maximum(sides[0], 0) * np.maximum(sides[1], 0)


def _iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared = _intersection(first, second)
    return shared / np.maximum(_area(first) + _area(second) - shared, np.finfo(float).tiny)


def _centre_inside(predicted: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    centres = (predicted[:2] + predicted[2:]) / 2
    return ((boxes[:2] <= centres) & (centres <= boxes[2:])).all(axis=0)
