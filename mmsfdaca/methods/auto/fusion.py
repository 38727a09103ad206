"""Comparing and merging several sets of detections of one image."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import batched_nms, box_area, box_iou

from mmsfdaca.transforms.scene import with_fields

SAME_OBJECT = 0.6  # IoU
SMALL = 32**2  # pixels; as in COCO, the area below which detectors begin to miss objects
# A class's score mass is the sum of its squared scores, so about its number of sure boxes. A class
# with less than this is weighted down, because a few boxes give a noisy measurement.
HANDFUL = 8


def overlaps(first: InstanceData, second: InstanceData) -> Tensor:
    """IoU between boxes of the same class, and 0 between others."""
    same_class = first.labels[:, None] == second.labels
    return box_iou(first.bboxes, second.bboxes).nan_to_num() * same_class


def fuse(
    views: Sequence[InstanceData], scales: Sequence[float] | None = None, iou: float = 0.55
) -> InstanceData:
    """Weighted box fusion. Corners are averaged by squared score, and scores over all the views.

    A view that missed an object counts 0 for it, which is what sinks the false positives. But
    given the views' `scales`, one that shows an object too small has little say about it.
    The field `unconfirmed` has the score of a box that one view found and the others did not, or 0.
    """
    boxes = InstanceData.cat(views)
    if not len(boxes):
        return with_fields(boxes, unconfirmed=boxes.scores)
    leaders = boxes[batched_nms(boxes.bboxes, boxes.scores, boxes.labels, iou)]
    leader_of = overlaps(leaders, boxes).argmax(dim=0)
    votes = F.one_hot(leader_of, len(leaders)).T * boxes.scores
    by_view = votes.split([len(view) for view in views], dim=1)
    leaders.bboxes = F.normalize(votes.square(), p=1, dim=1) @ boxes.bboxes
    scores = torch.stack([F.pad(part, (0, 1)).amax(dim=1) for part in by_view], dim=1)
    areas = box_area(leaders.bboxes).clamp(min=1)[:, None]
    shown = areas * torch.tensor(scales or [1] * len(views)).square()
    leaders.scores = (F.normalize(shown.clamp(max=SMALL).square(), p=1, dim=1) * scores).sum(dim=1)
    leaders.unconfirmed = scores.amax(dim=1) * (scores.count_nonzero(dim=1) == 1) * (len(views) > 1)
    return leaders[leaders.scores > 0]


@dataclass
class Consistency:
    """By class, the score mass in pairs of views of the same images, and the part that both see."""

    shared: Tensor
    total: Tensor

    @classmethod
    def of(cls, pairs: Iterable[Sequence[InstanceData]], by_iou: bool = False) -> 'Consistency':
        """With `by_iou`, a box is shared in proportion to its IoU, so that small moves show too."""
        labels, shared, total = [], [], []
        for mine, theirs in (order for pair in pairs for order in (pair, pair[::-1])):
            ious, lower = overlaps(mine, theirs), mine.scores[:, None].minimum(theirs.scores)
            matches = (ious if by_iou else ious > SAME_OBJECT) * lower.square()
            labels.append(mine.labels)
            shared.append(F.pad(matches, (0, 1)).amax(dim=1))
            total.append(mine.scores.square())
        return cls(*(torch.cat(labels).bincount(torch.cat(mass), 1) for mass in (shared, total)))

    @property
    def share(self) -> float:
        """How much is shared, as a mean over the classes. False boxes lower it."""
        weights = self.total / (self.total + HANDFUL)
        return float((self._shares * weights).sum() / weights.sum().clamp(min=1e-9))

    @property
    def merit(self) -> float:
        """Grows with what is shared, and with its share. The logarithm gives rare classes a say."""
        return float((self.shared * self._shares / HANDFUL).log1p().sum())

    @property
    def _shares(self) -> Tensor:
        return self.shared / self.total.clamp(min=1e-9)
