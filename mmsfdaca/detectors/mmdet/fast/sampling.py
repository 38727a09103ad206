"""`MaxIoUAssigner` and `RandomSampler` on the host, where the labels already are.

They make the stock choices from the same random draws, without waiting for the device.
"""

import numpy as np
import torch
from mmdet.models.task_modules import MaxIoUAssigner
from mmdet.models.task_modules.samplers import RandomSampler
from mmengine.structures import InstanceData

BACKGROUND, NEITHER = -1, -2  # otherwise a prior's match is the index of its box


def objects_of(labels: InstanceData, ignored: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The corners and classes of the boxes that count, or of the ignored ones."""
    rows = labels.ignored.numpy(force=True) == ignored
    return labels.bboxes.float().numpy(force=True)[rows], labels.labels.numpy(force=True)[rows]


def overlaps(boxes: np.ndarray, priors: np.ndarray, of_prior: bool = False) -> np.ndarray:
    """(boxes, priors): the intersection over the union, or over the prior's own area."""
    x1, y1, x2, y2 = np.ascontiguousarray(priors.T)
    table = np.zeros((len(boxes), len(priors)), np.float32)
    for row, (left, top, right, bottom) in zip(table, boxes):
        near = np.flatnonzero((x1 < right) & (x2 > left) & (y1 < bottom) & (y2 > top))  # a few
        width = np.minimum(x2[near], right) - np.maximum(x1[near], left)
        height = np.minimum(y2[near], bottom) - np.maximum(y1[near], top)
        shared, area = width * height, (x2[near] - x1[near]) * (y2[near] - y1[near])
        whole = area if of_prior else (right - left) * (bottom - top) + area - shared
        row[near] = shared / np.maximum(whole, 1e-6)
    return table


def assign(assigner: MaxIoUAssigner, priors: np.ndarray, labels: InstanceData) -> np.ndarray:
    """Each prior's match."""
    boxes, ignored = objects_of(labels)[0], objects_of(labels, ignored=True)[0]
    if not len(boxes) or not len(priors):
        return np.full(len(priors), BACKGROUND)
    ious = overlaps(boxes, priors)
    if assigner.ignore_iof_thr > 0 and len(ignored):
        covered = overlaps(ignored, priors, of_prior=True).max(axis=0)
        ious[:, covered > assigner.ignore_iof_thr] = -1
    best = ious.max(axis=0)
    matches = np.where((best >= 0) & (best < assigner.neg_iou_thr), BACKGROUND, NEITHER)
    close = np.flatnonzero(best >= assigner.pos_iou_thr)
    matches[close] = ious[:, close].argmax(axis=0)
    for index, row in enumerate(ious if assigner.match_low_quality else ()):
        if (highest := row.max()) >= assigner.min_pos_iou:
            matches[row == highest] = index
    return matches


def sample(
    assigner: MaxIoUAssigner, sampler: RandomSampler, priors: np.ndarray, labels: InstanceData
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of the positives, their matches, and the rows of the negatives.

    A sampler that adds the true boxes as proposals counts them as the first rows.
    """
    matches = assign(assigner, priors, labels)
    if sampler.add_gt_as_proposals:
        matches = np.concatenate([np.arange(len(objects_of(labels)[0])), matches])
    positives = _some_of(matches >= 0, int(sampler.num * sampler.pos_fraction))
    negatives = _some_of(matches == BACKGROUND, sampler.num - len(positives))
    return positives, matches[positives], negatives


def _some_of(eligible: np.ndarray, count: int) -> np.ndarray:
    rows = np.flatnonzero(eligible)
    return rows if len(rows) <= count else np.sort(rows[torch.randperm(len(rows)).numpy()[:count]])
