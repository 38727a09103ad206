"""From a detector's scores, whose scale is its own, to the chance that a box is an object."""

from dataclasses import dataclass

import torch
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import nms

from mmsfdaca.transforms.scene import with_fields

MASS_IMAGES = 64  # a class's mass is counted for each this many images


@dataclass
class Calibration:
    """What a sample of the target images showed, by class.

    Attributes:
        typical: The score of a good box: the mean score, weighted by squared score.
        overall: The same, over all the classes.
        masses: The sum of the squared scores.
    """

    typical: dict[int, float]
    overall: float
    masses: dict[int, float]

    @classmethod
    def of(cls, found: InstanceList) -> 'Calibration':
        boxes = InstanceData.cat(found)
        squares, cubes = (boxes.labels.bincount(boxes.scores.double() ** n, 1) for n in (2, 3))
        seen = squares.nonzero()[:, 0].tolist()
        return cls(
            {label: float(cubes[label] / squares[label]) for label in seen},
            float(cubes.sum() / squares.sum()) if seen else 1.0,
            {label: float(squares[label]) * MASS_IMAGES / len(found) for label in seen},
        )

    def relative(self, found: InstanceData, by_class: bool = True) -> InstanceData:
        """The boxes, with their scores as shares of their class's typical score.

        That is taken half-way to the overall one: a class that scores low may be weak, or absent.
        """
        typical = _by_class(self.typical if by_class else {}, found.labels, self.overall)
        return with_fields(found, scores=found.scores / (typical * self.overall).sqrt())

    def rarities(self, labels: Tensor) -> Tensor:
        return 1 / (_by_class(self.masses, labels, 0.0) + 1)


def with_chances(found: InstanceData, ramp: tuple[float, float], rival_iou: float) -> InstanceData:
    """Add `chances`, which rise from 0 to 1 as the scores cross `ramp`.

    Of rival classes for one object, such as bus and truck, only the best has any chance.
    """
    best = nms(found.bboxes, found.scores, rival_iou)
    chances = torch.zeros(len(found))
    chances[best] = ((found.scores[best] - ramp[0]) / (ramp[1] - ramp[0])).clamp(0, 1)
    return with_fields(found, chances=chances)


def _by_class(values: dict[int, float], labels: Tensor, unseen: float) -> Tensor:
    return torch.tensor([values.get(label, unseen) for label in labels.tolist()])
