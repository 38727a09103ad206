"""Batches of images as the networks are shown them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmdet.utils import InstanceList
from torch import Tensor
from torch.utils.data import Dataset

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

    def samples(self) -> list[DetDataSample]:
        """Fresh samples in this view's own pixels; detectors write into those that they get."""
        shapes = [tuple(image.shape[1:]) for image in self.images]
        return [
            DetDataSample(metainfo=dict(img_shape=shape, ori_shape=shape, scale_factor=(1.0, 1.0)))
            for shape in shapes
        ]

    def transformed(self, chain: Chain, labels: InstanceList) -> tuple['View', InstanceList]:
        """Augment each image together with its labels."""
        if not chain:
            return self, labels
        scenes = [chain(Scene(*pair)) for pair in zip(self.images, labels, strict=True)]
        return View([s.image for s in scenes], self.metas), [s.instances for s in scenes]


@dataclass
class TargetImages:
    """The target set outside the training order, for work before or beside training."""

    dataset: Dataset
    device: torch.device

    def __len__(self) -> int:
        return len(self.dataset)  # type: ignore[arg-type]

    def sample(self, count: int | None = None) -> Iterator[View]:
        """Up to `count` images, one a view: the same ones in every run and on every rank."""
        for index in np.random.default_rng(0).permutation(len(self))[:count]:
            item = self.dataset[int(index)]
            yield View.of([item['inputs'].to(self.device)], [item['data_samples']])

    def batches(self, size: int, count: int) -> Iterator[View]:
        """The same sample, `size` images a view."""
        views = self.sample(count)
        while batch := list(itertools.islice(views, size)):
            yield View([view.images[0] for view in batch], [view.metas[0] for view in batch])
