"""Moving a scene's pixels, with its boxes and masks in step."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.transforms.v2 import functional as TF

from mmsfdaca.transforms.scene import Scene, select, with_fields

Window = tuple[int, int, int, int]  # left, top, right, bottom


def clip_boxes(boxes: np.ndarray, width: int, height: int) -> np.ndarray:
    return boxes.clip(0, np.array([width, height, width, height], boxes.dtype))


def shift_boxes(boxes: np.ndarray, x: int, y: int) -> np.ndarray:
    return boxes + np.array([x, y, x, y], boxes.dtype)


def mirror_boxes(boxes: np.ndarray, width: int) -> np.ndarray:
    x1, y1, x2, y2 = boxes.T
    return np.column_stack([width - x2, y1, width - x1, y2])


def has_area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])


def crop(scene: Scene, window: Window) -> Scene:
    """Cut out a window; boxes are clipped to it, and those with nothing left are dropped."""
    left, top, right, bottom = window
    boxes = clip_boxes(shift_boxes(scene.boxes, -left, -top), right - left, bottom - top)
    instances = select(scene.instances, has_area(boxes), bboxes=boxes)
    if 'masks' in instances:
        instances.masks = instances.masks[:, top:bottom, left:right]
    return Scene(scene.image[:, top:bottom, left:right], instances)


def flip(scene: Scene) -> Scene:
    """Mirror left and right."""
    boxes = mirror_boxes(scene.boxes, scene.width)
    instances = with_fields(scene.instances, bboxes=torch.from_numpy(boxes))
    if 'masks' in instances:
        instances.masks = instances.masks.flip(-1)
    return Scene(scene.image.flip(-1), instances)


def resize(scene: Scene, width: int, height: int) -> Scene:
    factors = torch.tensor([width / scene.width, height / scene.height] * 2)
    instances = with_fields(scene.instances, bboxes=scene.instances.bboxes * factors)
    if 'masks' in instances:
        instances.masks = TF.resize_mask(instances.masks, [height, width])
    return Scene(TF.resize(scene.image, [height, width]), instances)


def rescale(scene: Scene, factor: float) -> Scene:
    return resize(scene, max(1, round(scene.width * factor)), max(1, round(scene.height * factor)))


def paste(canvas: Tensor, scenes: Sequence[Scene], windows: Sequence[Window]) -> Scene:
    """Draw each scene on `canvas` from its window's top-left corner, cut to the window's size."""
    parts = []
    for scene, (left, top, right, bottom) in zip(scenes, windows, strict=True):
        width, height = min(scene.width, right - left), min(scene.height, bottom - top)
        tile = crop(scene, (0, 0, width, height))
        canvas[:, top : top + height, left : left + width] = tile.image
        tile.instances.bboxes = torch.from_numpy(shift_boxes(tile.boxes, left, top))
        if 'masks' in tile.instances:
            margins = (left, canvas.shape[2] - left - width, top, canvas.shape[1] - top - height)
            tile.instances.masks = F.pad(tile.instances.masks, margins)
        parts.append(tile.instances)
    return Scene(canvas, InstanceData.cat(parts))
