"""Signs of collapse that need no labels: how a detector's output compares with its own start."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from mmengine.structures import InstanceData

VANISHED = 1 / 3
EXPLODED = 4
CLASS_LOST = 1 / 10
ENOUGH = 10  # boxes; fewer come and go by chance


@dataclass
class Census:
    """What a detector finds in a fixed set of images, above a fixed score."""

    counts: list[int]  # by class
    mean_score: float

    @classmethod
    def of(cls, found: Iterable[InstanceData], score_thr: float, classes: int) -> 'Census':
        boxes = InstanceData.cat([instances[instances.scores > score_thr] for instances in found])
        counts = torch.bincount(boxes.labels, minlength=classes).tolist()
        return cls(counts, float(boxes.scores.nan_to_num().mean()) if len(boxes) else 0.0)


def confident_score(scores: torch.Tensor) -> float:
    """Half of what the detector's best boxes score, since each family has a scale of its own."""
    return float(scores.topk(min(ENOUGH, len(scores))).values.mean() / 2) if len(scores) else 0.5


def diagnose(start: Census, now: Census, images: int, names: list[str]) -> str | None:
    """What has gone wrong, if anything. Counts are totals, so empty images are no symptom."""
    before, after = sum(start.counts), sum(now.counts)
    if before >= ENOUGH and after < VANISHED * before:
        return f'boxes are vanishing ({before} at the start, {after} now, in {images} images)'
    if after > EXPLODED * max(before, ENOUGH):
        return f'boxes are exploding ({before} at the start, {after} now, in {images} images)'
    for name, first, last in zip(names, start.counts, now.counts):
        if first >= 2 * ENOUGH and last < CLASS_LOST * first:
            return f'the class {name} is disappearing ({first} boxes at the start, {last} now)'
    return None
