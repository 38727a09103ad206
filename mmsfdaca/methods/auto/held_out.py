"""Images that the student never trains on, so that they can judge it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from mmdet.registry import DATA_SAMPLERS
from mmengine.dataset import DefaultSampler

from mmsfdaca.models.run import RunContext, shuffled

SHARE = 1 / 6
FEWEST, MOST = 8, 300
# How often training meets an image. Labelling one costs as much as two steps, and a step shows only
# a part of it, so a run gains more by meeting it again than by labelling another.
VISITS = 6
FEWEST_TRAINED_ON = 100


def split(images: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices to train on and those held out, each shuffled, and the same in every run."""
    held_out = min(max(round(images * SHARE), FEWEST), MOST, images // 2)
    order = shuffled(images)
    return order[: images - held_out], order[images - held_out :]


def trained_on(context: RunContext) -> np.ndarray:
    """The images that the run's sampler draws from, or a sample of them if it holds none out."""
    sampler = context.runner.train_dataloader.sampler
    if isinstance(sampler, HeldOutSampler):
        return sampler.indices
    return shuffled(len(context.images))[: context.affordable_images]


@DATA_SAMPLERS.register_module()
class HeldOutSampler(DefaultSampler):
    """`DefaultSampler` over all but the held-out images."""

    def __init__(self, dataset: Any, **options: Any) -> None:
        self.indices, _ = split(len(dataset))
        super().__init__(self.indices, **options)

    def suit(self, context: RunContext) -> None:
        """Keep only as many images as the run's length calls for."""
        self.indices = self.indices[: max(FEWEST_TRAINED_ON, context.affordable_images // VISITS)]
        super().__init__(self.indices, self.shuffle, self.seed, self.round_up)

    def __iter__(self) -> Iterator[int]:
        return (int(self.indices[place]) for place in super().__iter__())
