"""DACA's composite: one image, augmented once per cell and tiled."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from mmdet.registry import TRANSFORMS

from mmsfdaca.transforms import geometry, photometric
from mmsfdaca.transforms.base import Chain, SceneTransform, chance
from mmsfdaca.transforms.regions import check_grid, grid_cells
from mmsfdaca.transforms.scene import Scene


def box_safe_crop(scene: Scene) -> Scene:
    """Crop at random, cutting at most a tenth from each side of any box."""
    boxes = geometry.clip_boxes(scene.boxes, scene.width, scene.height)
    if not len(boxes):
        return scene
    margins = (boxes[:, 2:] - boxes[:, :2]) / 10
    left, top = (boxes[:, :2] + margins).min(axis=0).tolist()
    right, bottom = (boxes[:, 2:] - margins).max(axis=0).tolist()
    window = (
        math.floor(np.random.uniform(0, left)),
        math.floor(np.random.uniform(0, top)),
        math.ceil(np.random.uniform(right, scene.width)),
        math.ceil(np.random.uniform(bottom, scene.height)),
    )
    return geometry.crop(scene, window)


def daca_augment(scene: Scene) -> Scene:
    """The six augmentations of DACA (Mekhalfi et al., 2023), with its odds and magnitudes."""
    if chance(0.2):
        scene = box_safe_crop(scene)
    if chance(0.5):
        scene = geometry.flip(scene)
    image = scene.image
    if chance(0.5):
        image = photometric.mean_blur(image)
    if chance(0.5):
        image = photometric.colour_jitter(image, strength=0.2, hue=0.2)
    if chance(0.5):
        image = photometric.pixelate(image, np.random.uniform(0.5, 0.99))
    if chance(0.5):
        gain, offset = np.random.uniform(0.9, 1.1), np.random.uniform(-0.1, 0.1)
        image = photometric.gain_and_offset(image, gain, offset)
    return Scene(image, scene.instances)


@TRANSFORMS.register_module()
@dataclass(eq=False)
class QuadComposite(SceneTransform):
    """Augment the input once per cell and tile the results (SF-DACA, Eq. 2).

    Each cell has the input's size, so a 2x2 output is twice as wide and high. A tile sits in its
    cell's top-left corner: a smaller one leaves filler of the input's mean, a larger one is cut.
    """

    grid: Sequence[int] = (2, 2)  # rows and columns
    transforms: Sequence[dict | Callable] | None = None  # for each tile; None is the DACA chain
    prob: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_grid(self.grid)
        self.augment = daca_augment if self.transforms is None else Chain(self.transforms)

    def apply(self, scene: Scene) -> Scene:
        height, width = self.grid[0] * scene.height, self.grid[1] * scene.width
        canvas = scene.image.float().mean().round().byte().repeat(len(scene.image), height, width)
        cells = grid_cells(width, height, self.grid)
        return geometry.paste(canvas, [self.augment(scene) for _ in cells], cells)
