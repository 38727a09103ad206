"""From a detector's scores, whose scale is its own, to the chance that a box is an object."""

from dataclasses import dataclass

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
    """What a sample of the target images showed, by class.

    Attributes:
        typical: The score of a good box: the mean score, weighted by squared score.
        overall: The same, over all the classes.
        masses: The sum of the squared scores.
        floor: What is first taken off every score, here and in `relative`.
    """

    typical: dict[int, float]
    overall: float
    masses: dict[int, float]
    floor: float = 0.0

    @classmethod
    def of(cls, found: InstanceList, floor: float = 0.0) -> 'Calibration':
        boxes = InstanceData.cat(found)
        scores = (boxes.scores.double() - floor).clamp(min=0)
        squares, cubes = (boxes.labels.bincount(scores**n, 1) for n in (2, 3))
        seen = squares.nonzero()[:, 0].tolist()
        return cls(
            {label: float(cubes[label] / squares[label]) for label in seen},
            float(cubes.sum() / squares.sum()) if seen else 1.0,
            {label: float(squares[label]) * MASS_IMAGES / len(found) for label in seen},
            floor,
        )

    @classmethod
    def above_noise(cls, fused: InstanceList, faint: float) -> 'Calibration':
        """With a floor that brings the noise down to `faint`, a share of the typical score.

        The noise is the median score of the boxes that no other view confirms: 0.01 for one
        detector, and 0.2 for another. A crowd can make those real, so the floor has a limit.
        """
        unconfirmed, typical = InstanceData.cat(fused).unconfirmed, cls.of(fused).overall
        noise = float(unconfirmed[unconfirmed > 0].median().nan_to_num())
        return cls.of(fused, min(max(noise - faint * typical, 0), typical / 2))

    def relative(self, found: InstanceData, by_class: bool = True) -> InstanceData:
        """The boxes, with their scores as shares of their class's typical score.

        That is taken half-way to the overall one: a class that scores low may be weak, or absent.
        """
        typical = _by_class(self.typical if by_class else {}, found.labels, self.overall)
        scores = (found.scores - self.floor).clamp(min=0)
        return with_fields(found, scores=scores / (typical * self.overall).sqrt())

    def rarities(self, labels: Tensor) -> Tensor:
        return 1 / (_by_class(self.masses, labels, 0.0) + 1)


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


def _by_class(values: dict[int, float], labels: Tensor, unseen: float) -> Tensor:
    return torch.tensor([values.get(label, unseen) for label in labels.tolist()])
