"""Four scenes in one, each cut by the borders of its cell, so that objects go partly missing."""

from collections.abc import Sequence

import numpy as np
import torch

from mmsfdaca.transforms import geometry
from mmsfdaca.transforms.scene import Scene

JITTER = 0.2


def mosaic(scenes: Sequence[Scene]) -> Scene:
    """Split a canvas of the first scene's size in four; each cell shows that part of one scene."""
    width, height = scenes[0].width, scenes[0].height
    cells = random_quarters(width, height, (0.2, 0.8))
    tiles = [
        geometry.crop(geometry.resize(_trimmed(scene), width, height), cell)
        for scene, cell in zip(scenes, cells, strict=True)
    ]
    return geometry.paste(torch.empty_like(scenes[0].image), tiles, cells)


def random_quarters(width: int, height: int, shares: tuple[float, float]) -> list[geometry.Window]:
    """Four cells that meet at a point within these shares of each side."""
    x, y = (round(side * np.random.uniform(*shares)) for side in (width, height))
    return [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]


def _trimmed(scene: Scene) -> Scene:
    sides = (scene.width, scene.height) * 2
    left, top, right, bottom = (int(side * np.random.uniform(0, JITTER)) for side in sides)
    return geometry.crop(scene, (left, top, scene.width - right, scene.height - bottom))
