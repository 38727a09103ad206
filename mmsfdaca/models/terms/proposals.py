"""Comparing the two networks at the same boxes."""

import torch.nn.functional as F
from mmdet.models import BaseDetector
from torch import Tensor

from mmsfdaca.errors import InputError
from mmsfdaca.models.passes import Pass, RoIs, has_roi_head


def require_roi_head(detector: BaseDetector, method: str) -> None:
    if not has_roi_head(detector):
        raise InputError(
            f'{method} needs a detector with an RPN and one RoI head, such as Faster R-CNN; '
            f'{type(detector).__name__} is not one'
        )


def paired_rois(teacher: Pass, student: Pass, boxes: list[Tensor]) -> tuple[RoIs, RoIs]:
    """Both RoI heads at the same boxes. The two views must have the same geometry."""
    return teacher.rois(boxes), student.rois(boxes)


def mean_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Against classes or distributions. With no rows it is 0, where torch's is NaN."""
    return F.cross_entropy(logits, targets, reduction='sum') / max(1, len(logits))
