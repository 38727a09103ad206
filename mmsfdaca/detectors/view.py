"""A batch of images as the networks are shown it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from mmdet.structures import DetDataSample
from mmdet.utils import InstanceList
from torch import Tensor

from mmsfdaca.transforms import Chain, Scene


@dataclass(eq=False)
class View:
    """A batch of images: uint8 (C, H, W), unpadded, on the device.

    `metas` says which target image each one comes from (`img_id`, `img_path`, ...). A view holds
    no annotation, so none can reach a loss term.
    """

    images: list[Tensor]
    metas: list[dict]

    @classmethod
    def of(cls, inputs: Sequence[Tensor], samples: Sequence[DetDataSample]) -> 'View':
        images = [x if x.dtype == torch.uint8 else x.clamp(0, 255).round().byte() for x in inputs]
        return cls(images, [sample.metainfo for sample in samples])

    def __len__(self) -> int:
        return len(self.images)

    def transformed(self, chain: Chain, labels: InstanceList) -> tuple['View', InstanceList]:
        """Augment each image together with its labels."""
        if not chain:
            return self, labels
        scenes = [chain(Scene(*pair)) for pair in zip(self.images, labels, strict=True)]
        return View([s.image for s in scenes], self.metas), [s.instances for s in scenes]


def by_size(images: Sequence[Tensor], places: Iterable[int]) -> list[tuple[int, ...]]:
    """These places, in groups of one image size. Padding would change an image's boxes."""
    alike: dict[torch.Size, list[int]] = {}
    for place in places:
        alike.setdefault(images[place].shape, []).append(place)
    return list(map(tuple, alike.values()))
