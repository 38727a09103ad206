"""Dust, a timestamp or a bonnet: what stays put in the picture while the scene changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import roi_align

from mmsfdaca.detectors.view import by_size
from mmsfdaca.methods.auto.fusion import overlaps
from mmsfdaca.transforms.scene import with_fields

STRIDE = 2  # pixels, which are averaged to quieten the sensor's noise
FEWEST_IMAGES = 16  # of one size; the median of fewer still shows their own contents
SAME_PLACE = 0.5  # IoU
# Shares of the squared gradients that the images' median explains.
STATIC_BOX = 0.5
STATIC_SCENE = 0.1  # with more, the scene may be fixed too, and what stays put a parked car


@dataclass
class StaticArtefacts:
    """The places where the teacher has taken one for an object, in images of one size.

    Every image is one more view of an artefact, so its score is the mean over the images. That
    sinks a speck which is now and then taken for a cell, and spares what is always found.
    """

    size: tuple[int, ...]
    bboxes: Tensor
    labels: Tensor
    scores: Tensor

    @classmethod
    def of(cls, images: Sequence[Tensor], found: Sequence[InstanceData]) -> Self | None:
        """From a sample's images of the commonest size, if there are enough of them."""
        alike = max(by_size(images, range(len(images))), key=len)
        if len(alike) < FEWEST_IMAGES:
            return None
        gradients, found = [_gradient(images[at]) for at in alike], [found[at] for at in alike]
        median = torch.stack(gradients).median(dim=0).values
        static = [_static(*pair, median) for pair in zip(gradients, found)]
        places = InstanceData.cat(static)
        scores, of_static = (
            torch.stack([_best_score_at(places, own) for own in boxes]).mean(dim=0)
            for boxes in (found, static)
        )
        kept = of_static > scores / 2  # elsewhere, most of the score is of objects that pass by
        size = tuple(images[alike[0]].shape)
        return cls(size, places.bboxes[kept], places.labels[kept], scores[kept])

    def rescored(self, image: Tensor, found: InstanceData) -> InstanceData:
        """The image's boxes, with none at these places scored above the mean."""
        if image.shape != self.size:
            return found
        means = _best_score_at(found, self)
        return with_fields(found, scores=found.scores.minimum(means).where(means > 0, found.scores))


def _gradient(image: Tensor) -> Tensor:
    """Of its brightness, down and across."""
    grey = F.avg_pool2d(image.float(), STRIDE, ceil_mode=True).mean(dim=0, keepdim=True)
    [grey] = F.pad(grey, (1, 1, 1, 1), 'replicate')
    return torch.stack([grey[2:, 1:-1] - grey[:-2, 1:-1], grey[1:-1, 2:] - grey[1:-1, :-2]])


def _static(gradient: Tensor, found: InstanceData, median: Tensor) -> InstanceData:
    energies = torch.stack([gradient - median, gradient]).square().sum(dim=1)
    in_boxes = roi_align(energies[None], [found.bboxes], 1, 1 / STRIDE, aligned=True).flatten(1).T
    boxes, scene = (1 - left / total for left, total in (in_boxes, energies.mean(dim=(1, 2))))
    return found[(boxes > STATIC_BOX) & (scene < STATIC_SCENE)]


def _best_score_at(places: InstanceData, found: InstanceData) -> Tensor:
    return F.pad((overlaps(places, found) > SAME_PLACE) * found.scores, (0, 1)).amax(dim=1)
