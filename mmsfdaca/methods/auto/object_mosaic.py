"""A composite of four images, each cut round one of its objects and not through it."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torchvision.ops import box_area

from mmsfdaca.transforms import geometry
from mmsfdaca.transforms.base import chance
from mmsfdaca.transforms.mosaic import random_quarters
from mmsfdaca.transforms.scene import Scene, select

TILES = 4
LEAST_SHOWN = 0.3  # of a cut box's area; with less, it is no longer an object


def object_mosaic(scenes: Sequence[Scene], scales: tuple[float, float], side: float = 1) -> Scene:
    """Tile up to four scenes, and use them again if there are fewer. The mosaic's sides are `side`
    times those of the first.

    Each tile is mirrored or not, and scaled within `scales`. Its object is drawn by the boxes'
    `odds`. An object too large for any tile gets the whole picture to itself.
    """
    width, height = (math.ceil(side * length) for length in (scenes[0].width, scenes[0].height))
    chosen = [
        (scene, _draw_box(scene)) for scene in itertools.islice(itertools.cycle(scenes), TILES)
    ]
    chosen.sort(key=lambda pair: _size(pair[1]).prod())
    windows = random_quarters(width, height, (0.3, 0.7))
    windows = sorted((w for w in windows if _size(w).all()), key=lambda w: _size(w).prod())
    if any(_size(chosen[-1][1]) * scales[0] > _size(windows[-1])):
        chosen, windows = chosen[-1:], [(0, 0, width, height)]
    tiles = [_tile(*pair, _size(window), scales) for pair, window in zip(chosen, windows)]
    canvas = scenes[0].image.new_empty(len(scenes[0].image), height, width)
    return geometry.paste(canvas, tiles, windows)


def _size(box: Sequence | np.ndarray) -> np.ndarray:
    return np.subtract(box[2:], box[:2])


def _draw_box(scene: Scene) -> np.ndarray:
    """In a scene without boxes, any point."""
    odds = scene.instances.odds.numpy().astype(float)
    if not odds.any():
        return np.tile(np.random.uniform(0, [scene.width, scene.height]), 2)
    return scene.boxes[np.random.choice(len(odds), p=odds / odds.sum())]


def _tile(scene: Scene, box: np.ndarray, size: np.ndarray, scales: tuple[float, float]) -> Scene:
    whole, fitting = np.array([scene.width, scene.height]), (size / (_size(box) + 1)).min()
    scale = min(np.exp(np.random.uniform(*np.log(scales))), max(fitting, scales[0]))
    cut = np.maximum(size / max(scale, (size / whole).max()), 1).round().astype(int)
    corner = box[:2] - (cut - _size(box)) * np.random.uniform(0.15, 0.85, 2)
    corner = corner.clip(0, whole - cut).astype(int)
    tile = _cropped(scene, tuple(np.append(corner, corner + cut).tolist()))
    tile = geometry.resize(tile, *size.tolist())
    return geometry.flip(tile) if chance(0.5) else tile


def _cropped(scene: Scene, window: geometry.Window) -> Scene:
    shown = torch.from_numpy(scene.boxes.clip(window[:2] * 2, window[2:] * 2))
    kept = box_area(shown) > LEAST_SHOWN * box_area(scene.instances.bboxes)
    return geometry.crop(Scene(scene.image, select(scene.instances, kept.numpy())), window)
