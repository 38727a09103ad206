"""Anchors, built once for each size of image."""

from functools import lru_cache

import numpy as np
import torch
from mmdet.models.task_modules import AnchorGenerator, anchor_inside_flags
from torch import Tensor

from mmsfdaca.detectors.mmdet.fast.coding import centred
from mmsfdaca.detectors.transfer import upload

remembered = lru_cache(maxsize=16)


class Anchors:
    """Every level's anchors end to end. `centred` and `level_keys` are on the device."""

    def __init__(self, generator: AnchorGenerator, sizes: tuple, device: torch.device) -> None:
        self.generator = generator
        self.sizes = sizes
        self.device = device
        levels = generator.grid_priors(sizes, device='cpu')
        self.counts = [len(level) for level in levels]
        self.corners = torch.cat(levels).numpy()
        self.centred = upload(centred(self.corners), device)
        self.levels = np.repeat(np.arange(len(levels), dtype=np.int64), self.counts)
        self.level_keys = upload(self.levels << 32, device)


anchors_for = remembered(Anchors)


@remembered
def first_of_each_level(anchors: Anchors, count: int) -> tuple[Tensor, ...]:
    """The first `count` rows of each level, then their levels and their ranks there as columns."""
    ranks = np.concatenate([np.arange(size) for size in anchors.counts])
    rows = np.flatnonzero(ranks < count)
    columns: list[np.ndarray] = [
        values[rows, None].astype(np.float32) for values in (anchors.levels, ranks)
    ]
    return tuple(upload(array, anchors.device) for array in [rows, *columns])


@remembered
def inside_image(
    anchors: Anchors, shape: tuple, padded: tuple, border: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows and corners of the anchors that may be trained on."""
    valid = torch.cat(anchors.generator.valid_flags(anchors.sizes, padded, 'cpu'))
    inside = anchor_inside_flags(torch.from_numpy(anchors.corners), valid, shape, border).numpy()
    return np.flatnonzero(inside), np.asfortranarray(anchors.corners[inside])  # read by column
