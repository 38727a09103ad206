"""Signs of collapse that need no labels: how a detector's output compares with the source's."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import box_iou

from mmsfdaca.transforms.scene import above

VANISHED = 1 / 3
EXPLODED = 4
CLASS_LOST = 1 / 10
DRIFTED = 0.5  # IoU
ENOUGH = 10  # boxes; with fewer, a change in their count may be chance


@dataclass
class DetectionStatistics:
    """What a detector finds in a fixed set of images, above a fixed score."""

    counts: list[int]  # by class
    faint_counts: list[int]  # above half of that score
    mean_score: float
    overlap: float  # with the boxes of the start

    @classmethod
    def of(
        cls, found: InstanceList, first_boxes: list[Tensor], score_thr: float, classes: int
    ) -> 'DetectionStatistics':
        boxes = InstanceData.cat(found)
        classes = max([classes, *(boxes.labels + 1).tolist()])
        sure, faint = (above(lowest, [boxes])[0] for lowest in (score_thr, score_thr / 2))
        return cls(
            torch.bincount(sure.labels, minlength=classes).tolist(),
            torch.bincount(faint.labels, minlength=classes).tolist(),
            float(sure.scores.mean()) if len(sure) else 0.0,
            median_overlap(first_boxes, boxes_above(score_thr / 2, found)),
        )


def boxes_above(score_thr: float, found: InstanceList) -> list[Tensor]:
    return [instances.bboxes for instances in above(score_thr, found)]


def median_overlap(before: list[Tensor], after: list[Tensor]) -> float:
    """The IoU of a box with its best successor. Boxes that have vanished are left out."""
    tables = (box_iou(old, new).nan_to_num() for old, new in zip(before, after, strict=True))
    best = torch.cat([F.pad(table, (0, 1)).amax(dim=1) for table in tables])
    best = best[best > 0.05]
    return float(best.median()) if len(best) >= ENOUGH else 1.0


def confident_score(scores: Tensor) -> float:
    """Half of what the detector's best boxes score, since each family has a scale of its own."""
    return float(scores.topk(min(ENOUGH, len(scores))).values.mean() / 2) if len(scores) else 0.5


def diagnose(
    start: list[int], now: DetectionStatistics, images: int, names: list[str], expected: float = 0
) -> str | None:
    """What has gone wrong, if anything. Counts are totals, so empty images are no symptom.

    Healthy runs shift their scores too, so a box counts as gone only below half of the threshold.
    `expected` is how many boxes an image should come to have, where that is known.
    """
    before, after, left = sum(start), sum(now.counts), sum(now.faint_counts)
    if before >= ENOUGH and left < VANISHED * before:
        return f'boxes are vanishing ({before} at the start, {left} now, in {images} images)'
    if after > EXPLODED * max(before, expected * images, ENOUGH):
        return f'boxes are exploding ({before} at the start, {after} now, in {images} images)'
    if now.overlap < DRIFTED:
        return f'boxes are drifting off their objects (IoU {now.overlap:.2f} with the start)'
    for name, first, last in zip(names, start, now.faint_counts):
        if first >= 2 * ENOUGH and last < CLASS_LOST * first:
            return f'the class {name} is disappearing ({first} boxes at the start, {last} now)'
    return None
