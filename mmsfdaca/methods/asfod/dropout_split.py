"""ASFOD's split of the target images, by how much dropout changes their detections."""

import torch
from torch import Tensor

from mmsfdaca.detectors import Pass

DROPOUT = 0.5


def detection_variance(probabilities: Tensor, deltas: Tensor) -> Tensor:
    """Of (passes, proposals, values): the sum over proposals of class variance x box variance."""
    classes, boxes = (x.var(dim=0, correction=0).sum(dim=1) for x in (probabilities, deltas))
    return classes @ boxes


@torch.no_grad()
def dropout_variance(network: Pass, passes: int) -> Tensor:
    """One image's `detection_variance`, with dropout after each shared layer of the box head."""
    logits, deltas = network.dropout_rois(DROPOUT, passes)
    return detection_variance(logits.softmax(dim=2), deltas)


def split(indices: Tensor, variances: Tensor, similar_share: float) -> tuple[list[int], list[int]]:
    """The images with the highest variance, taken to resemble the source, and the rest."""
    order = indices[variances.cpu().argsort(descending=True, stable=True)].tolist()
    count = min(max(1, round(similar_share * len(order))), len(order) - 1)
    return order[:count], order[count:]
