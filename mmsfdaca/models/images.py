"""The target images outside the training order, for work before or beside training."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from mmengine.dataset import BaseDataset

from mmsfdaca.detectors import View


@dataclass
class TargetImages:
    dataset: BaseDataset
    device: torch.device

    def __len__(self) -> int:
        return len(self.dataset)

    def load(self, indices: Iterable[int]) -> View:
        items = [self.dataset[int(index)] for index in indices]
        inputs = [item['inputs'].to(self.device) for item in items]
        return View.of(inputs, [item['data_samples'] for item in items])

    def sample(self, count: int | None = None) -> Iterator[View]:
        """Up to `count` images, one a view: the same ones in every run and on every rank."""
        return self.batches(1, count)

    def batches(self, size: int, count: int | None) -> Iterator[View]:
        """The same sample, `size` images a view."""
        indices = iter(np.random.default_rng(0).permutation(len(self))[:count])
        while batch := list(itertools.islice(indices, size)):
            yield self.load(batch)
