"""Comparing the two networks at the same boxes."""

import torch.nn.functional as F
from torch import Tensor

from mmsfdaca.detectors import Ability, Detector, Pass, RoIs


def require_roi_head(detector: Detector, method: str) -> None:
    detector.require(Ability.ROIS, method)


def paired_rois(teacher: Pass, student: Pass, boxes: list[Tensor]) -> tuple[RoIs, RoIs]:
    """Both RoI heads at the same boxes. The two views must have the same geometry."""
    return teacher.rois(boxes), student.rois(boxes)


def mean_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Against classes or distributions. With no rows it is 0, where torch's is NaN."""
    return F.cross_entropy(logits, targets, reduction='sum') / max(1, len(logits))
