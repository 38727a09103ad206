"""An image with its boxes, as tensors, and its translation to and from a pipeline's `results`."""

from dataclasses import dataclass

import numpy as np
import torch
from mmdet.structures.bbox import BaseBoxes, HorizontalBoxes
from mmdet.structures.mask import BitmapMasks
from mmengine.structures import InstanceData
from torch import Tensor

from mmsfdaca.errors import InputError

PER_BOX_KEYS = {
    'labels': 'gt_bboxes_labels',
    'scores': 'gt_scores',
    'ignored': 'gt_ignore_flags',
    'ids': 'gt_instances_ids',
}


@dataclass
class Scene:
    """What the tensor transforms work on. They return new scenes and never change their input.

    Args:
        image: uint8 (C, H, W), BGR as MMDetection loads it, on any device.
        instances: `bboxes` (N, 4) as x1, y1, x2, y2 and `ignored` (N,), with any other per-box
            fields such as `labels`, `scores` and `masks` (N, H, W). They stay on the host, so
            that geometry never waits for the device.
    """

    image: Tensor
    instances: InstanceData

    @property
    def height(self) -> int:
        return self.image.shape[-2]

    @property
    def width(self) -> int:
        return self.image.shape[-1]

    @property
    def boxes(self) -> np.ndarray:
        return self.instances.bboxes.numpy()

    @classmethod
    def from_results(cls, results: dict) -> 'Scene':
        return cls(_image_from(results), _instances_from(results))

    def to_results(self, template: dict) -> dict:
        """Return `template` with this scene's image and boxes, in the types that it had."""
        pixels = self.image.permute(1, 2, 0).cpu().numpy()
        if template['img'].ndim == 2:
            pixels = pixels[..., 0]
        results = dict(template, img_shape=(self.height, self.width))
        results['img'] = np.ascontiguousarray(pixels, dtype=template['img'].dtype)
        if 'gt_bboxes' not in template:
            return results
        boxes = self.instances.bboxes
        boxed = isinstance(template['gt_bboxes'], BaseBoxes)
        results['gt_bboxes'] = HorizontalBoxes(boxes) if boxed else boxes.numpy()
        for field, key in PER_BOX_KEYS.items():
            if field in self.instances:
                results[key] = self.instances[field].numpy()
        if 'masks' in self.instances:
            masks = self.instances.masks.numpy()
            results['gt_masks'] = BitmapMasks(masks, self.height, self.width)
        return results


def with_fields(instances: InstanceData, **fields: Tensor) -> InstanceData:
    """A shallow copy of `instances` with some fields replaced or added."""
    return InstanceData(**{**dict(instances.items()), **fields})


def select(instances: InstanceData, kept: np.ndarray, **fields: np.ndarray) -> InstanceData:
    """The rows that `kept` marks, with some fields replaced. NumPy is quicker on so few."""
    arrays = {name: values.numpy() for name, values in instances.items()} | fields
    return InstanceData(**{name: torch.from_numpy(values[kept]) for name, values in arrays.items()})


def above(score_thr: float, detections: list[InstanceData]) -> list[InstanceData]:
    """Each image's boxes that score above `score_thr`."""
    return [select(found, found.scores.numpy() > score_thr) for found in detections]


def _image_from(results: dict) -> Tensor:
    pixels = results['img']
    if 'img_norm_cfg' in results or pixels.dtype == np.uint16:
        raise InputError('mmsfdaca transforms need pixels from 0 to 255; put them before Normalize')
    if pixels.dtype != np.uint8:
        pixels = pixels.clip(0, 255).round().astype(np.uint8)
    return torch.from_numpy(np.ascontiguousarray(np.atleast_3d(pixels))).permute(2, 0, 1)


def _instances_from(results: dict) -> InstanceData:
    boxes = results.get('gt_bboxes', np.zeros((0, 4)))
    boxes = boxes.tensor if isinstance(boxes, BaseBoxes) else torch.tensor(boxes).reshape(-1, 4)
    instances = InstanceData(
        bboxes=boxes.float(), ignored=torch.zeros(len(boxes), dtype=torch.bool)
    )
    for field, key in {**PER_BOX_KEYS, 'masks': 'gt_masks'}.items():
        if (values := results.get(key)) is None:
            continue
        if len(values) != len(boxes):
            raise InputError(
                f'{key} has {len(values)} entries for {len(boxes)} boxes. Stock transforms drop '
                'boxes without their scores: put those that crop or filter after this one'
            )
        values = values.to_ndarray() if field == 'masks' else values
        setattr(instances, field, torch.from_numpy(np.array(values)))
    instances.ignored = instances.ignored.bool()
    return instances
