"""Comparing and merging several sets of detections of one image."""

import torch
import torch.nn.functional as F
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import batched_nms, box_iou


def overlaps(first: InstanceData, second: InstanceData) -> Tensor:
    """IoU between boxes of the same class, and 0 between others."""
    same_class = first.labels[:, None] == second.labels
    return box_iou(first.bboxes, second.bboxes).nan_to_num() * same_class


def fuse(looks: InstanceList, iou: float = 0.5) -> InstanceData:
    """Merge boxes that overlap. Corners are averaged by score, and scores over all the looks.

    A look that missed an object counts 0 for it, which is what sinks the false positives.
    """
    boxes = InstanceData.cat(looks)
    if not len(boxes):
        return boxes
    leaders = boxes[batched_nms(boxes.bboxes, boxes.scores, boxes.labels, iou)]
    leader_of = overlaps(leaders, boxes).argmax(dim=0)
    votes = F.one_hot(leader_of, len(leaders)).T * boxes.scores
    by_look = votes.split([len(look) for look in looks], dim=1)
    leaders.bboxes = votes @ boxes.bboxes / votes.sum(dim=1, keepdim=True)
    leaders.scores = sum(F.pad(part, (0, 1)).amax(dim=1) for part in by_look) / len(looks)
    return leaders


def steadiness(pairs: list[InstanceList], classes: int) -> tuple[Tensor, Tensor]:
    """For each class, how much confidence survives between two looks at each image.

    Returns the squared score of the boxes that both looks find, which grows with recall, and its
    share of all the squared score, which grows with precision and is NaN for a class never seen.
    """
    steady, total = torch.zeros(2, classes)
    for pair in pairs:
        for mine, theirs in (pair, pair[::-1]):
            shared = (overlaps(mine, theirs) > 0.6) * mine.scores[:, None].minimum(theirs.scores)
            steady.index_add_(0, mine.labels, F.pad(shared, (0, 1)).amax(dim=1).square())
            total.index_add_(0, mine.labels, mine.scores.square())
    return steady, steady / total
