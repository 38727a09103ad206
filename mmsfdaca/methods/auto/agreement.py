"""A score that needs no labels: the expected AP against pseudo-labels and their chances."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor

from mmsfdaca.methods.auto.fusion import overlaps

OBJECTS = 20  # a class with this many in the images counts half; a few boxes make a noisy AP


@dataclass
class Agreement:
    """One detector's boxes, ranked by class and matched to the pseudo-labels.

    Like AP it reads only the order of the scores, and each false box lowers the precision of all
    that follow it. So neither higher scores nor more boxes can raise it by themselves.
    """

    rankings: list[tuple[np.ndarray, np.ndarray]]  # for each class, each box's image and credit
    objects: np.ndarray  # (classes, images), the sum of the pseudo-labels' chances

    @classmethod
    def of(cls, found: InstanceList, labels: InstanceList, iou: float = 0.5) -> Self:
        labels = [own[own.chances > 0] for own in labels]
        found = [own[own.scores.argsort(descending=True, stable=True)] for own in found]
        credits = torch.cat([_credits(*pair, iou) for pair in zip(found, labels, strict=True)])
        images = torch.cat([torch.full((len(own),), i) for i, own in enumerate(found)])
        boxes = InstanceData.cat(found)
        order = boxes.scores.argsort(descending=True, stable=True)
        classes = InstanceData.cat(labels).labels.unique().tolist()
        rows = [order[boxes.labels[order] == label] for label in classes]
        objects = [[float(own.chances[own.labels == c].sum()) for own in labels] for c in classes]
        return cls(
            [(images[own].numpy(), credits[own].numpy()) for own in rows],
            np.reshape(objects, (len(classes), len(labels))),
        )

    def score(self, counts: np.ndarray) -> np.ndarray:
        """In percent, for each row of `counts`, which says how often each image is drawn."""
        objects = counts @ self.objects.T
        areas = np.zeros(objects.shape)
        for label, (images, credits) in enumerate(self.rankings):
            hits = counts[:, images] * credits
            precision = hits.cumsum(axis=1) / counts[:, images].cumsum(axis=1).clip(min=1)
            areas[:, label] = (hits * precision).sum(axis=1)
        weights = objects**2 / (objects**2 + OBJECTS**2)
        total = (weights * areas / objects.clip(min=1e-9)).sum(axis=1)
        return 100 * total / weights.sum(axis=1).clip(min=1e-9)


def agreement(found: InstanceList, labels: InstanceList, ious: Iterable[float] = (0.5,)) -> float:
    """The score on the images as they are, as a mean over the thresholds."""
    once = np.ones((1, len(found)))
    return fmean(Agreement.of(found, labels, iou).score(once).item() for iou in ious)


def _credits(found: InstanceData, labels: InstanceData, iou: float) -> Tensor:
    """The first box to hit a pseudo-label earns its chance. The boxes come best first."""
    # The first column stands for a miss.
    nearest = F.pad(overlaps(found, labels), (1, 0), value=iou).argmax(dim=1)
    is_first = ~(nearest[:, None] == nearest).tril(-1).any(dim=1)
    return F.pad(labels.chances, (1, 0))[nearest] * is_first
