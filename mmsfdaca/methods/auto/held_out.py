"""Images that the student never trains on, so that they can judge it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from mmdet.registry import DATA_SAMPLERS
from mmengine.dataset import DefaultSampler

SHARE = 1 / 6
FEWEST, MOST = 8, 300


def split(images: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices to train on and those held out, each shuffled, and the same in every run."""
    held_out = min(max(round(images * SHARE), FEWEST), MOST, images // 2)
    order = np.random.default_rng(0).permutation(images)
    return order[: images - held_out], order[images - held_out :]


@DATA_SAMPLERS.register_module()
class HeldOutSampler(DefaultSampler):
    """`DefaultSampler` over all but the held-out images."""

    def __init__(self, dataset: Any, **options: Any) -> None:
        self.indices, _ = split(len(dataset))
        super().__init__(self.indices, **options)

    def __iter__(self) -> Iterator[int]:
        return (int(self.indices[place]) for place in super().__iter__())
