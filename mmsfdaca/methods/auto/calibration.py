"""From a detector's scores, whose scale is its own, to the chance that a box is an object."""

from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import box_area, box_iou, nms

from mmsfdaca.transforms.scene import with_fields

MASS_IMAGES = 64  # a class's mass is counted for each this many images


@dataclass
class Calibration:
    """What a sample of the target images showed.

    Attributes:
        typical: The score of a good box: the mean score, weighted by squared score.
        masses: By class, the sum of the squared scores.
        floor: What is first taken off every score, here and in `relative`.
    """

    typical: float
    masses: dict[int, float]
    floor: float = 0.0

    @classmethod
    def of(cls, found: InstanceList, floor: float = 0.0) -> Self:
        boxes = InstanceData.cat(found)
        scores = (boxes.scores.double() - floor).clamp(min=0)
        masses = boxes.labels.bincount(scores.square(), 1)
        seen = masses.nonzero()[:, 0].tolist()
        return cls(
            float(scores.pow(3).sum() / masses.sum()) if seen else 1.0,
            {label: float(masses[label]) * MASS_IMAGES / len(found) for label in seen},
            floor,
        )

    @classmethod
    def above_noise(cls, fused: InstanceList, faint: float) -> Self:
        """With a floor that brings the noise down to `faint`, a share of the typical score.

        The noise is the median score of the boxes that no other view confirms: 0.01 for one
        detector, and 0.2 for another. A crowd can make those real, so the floor has a limit.
        """
        unconfirmed, typical = InstanceData.cat(fused).unconfirmed, cls.of(fused).typical
        noise = float(unconfirmed[unconfirmed > 0].median().nan_to_num())
        return cls.of(fused, min(max(noise - faint * typical, 0), typical / 2))

    def relative(self, found: InstanceData) -> InstanceData:
        """The boxes, with their scores as shares of the typical one."""
        return with_fields(found, scores=(found.scores - self.floor).clamp(min=0) / self.typical)

    def rarities(self, labels: Tensor) -> Tensor:
        return torch.tensor([1 / (self.masses.get(label, 0) + 1) for label in labels.tolist()])


def with_chances(found: InstanceData, ramp: tuple[float, float], rival_iou: float) -> InstanceData:
    """Add `chances`, which rise from 0 to 1 as the scores cross `ramp`.

    Of rival classes for one object, such as bus and truck, only the best has any chance. And a
    doubtful box's odds fall as far as a surer box explains it.
    """
    best = nms(found.bboxes, found.scores, rival_iou)
    best = best[found.scores[best] > ramp[0]]
    alone = ((found.scores[best] - ramp[0]) / (ramp[1] - ramp[0])).clamp(max=1)
    explained = (_shared_areas(found[best]) * alone).tril(-1)
    odds_for = alone * (1 - F.pad(explained, (0, 1)).amax(dim=1))
    chances = torch.zeros(len(found))
    chances[best] = (odds_for / (odds_for + 1 - alone)).where(alone < 1, 1)
    return with_fields(found, chances=chances)


def _shared_areas(found: InstanceData) -> Tensor:
    """For each two boxes, a share of their union; within a class, of the smaller one.

    A box within another of its class is often a part of that object, and otherwise a new one.
    """
    ious, areas = box_iou(found.bboxes, found.bboxes), box_area(found.bboxes)
    of_smaller = ious / (1 + ious) * (areas[:, None] + areas) / areas[:, None].minimum(areas)
    return of_smaller.where(found.labels[:, None] == found.labels, ious).nan_to_num().clamp(max=1)
