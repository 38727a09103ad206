"""The bridge between tensor transforms and stock MMDetection pipelines, in both directions."""

from abc import abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS
from mmdet.structures.bbox import HorizontalBoxes
from mmdet.structures.mask import BitmapMasks

from mmsfdaca.errors import InputError
from mmsfdaca.transforms.scene import Scene, with_fields


def chance(prob: float) -> bool:
    """Every draw comes from NumPy's global generator, as in the stock transforms."""
    return np.random.random() < prob


class SceneTransform(BaseTransform):
    """A dataclass of options that works on tensors, in dataloader pipelines and on the device."""

    moves_pixels = True
    prob = 1.0  # how often it is applied

    def __post_init__(self) -> None:
        if not 0 <= self.prob <= 1:
            raise InputError(f'{type(self).__name__}: prob must lie in [0, 1], not {self.prob}')

    @abstractmethod
    def apply(self, scene: Scene) -> Scene: ...

    def transform(self, results: dict) -> dict:
        if not chance(self.prob):
            return results
        if self.moves_pixels and results.get('gt_seg_map') is not None:
            raise InputError(f'{type(self).__name__} cannot move a semantic segmentation map')
        transformed = self.apply(Scene.from_results(results)).to_results(results)
        if self.moves_pixels:
            transformed.pop('homography_matrix', None)  # it no longer describes the image
        elif 'gt_masks' in results:
            transformed['gt_masks'] = results['gt_masks']  # polygons stay polygons
        return transformed


class Chain:
    """Applies any registered transforms to a scene; stock ones run by way of the host."""

    def __init__(self, transforms: Sequence[dict | Callable]) -> None:
        self.transforms = [TRANSFORMS.build(t) if isinstance(t, dict) else t for t in transforms]

    def __len__(self) -> int:
        return len(self.transforms)

    def __call__(self, scene: Scene) -> Scene:
        for transform in self.transforms:
            if not isinstance(transform, SceneTransform):
                scene = _apply_stock(transform, scene)
            elif chance(transform.prob):
                scene = transform.apply(scene)
        return scene


def _apply_stock(transform: Callable[[dict], dict | None], scene: Scene) -> Scene:
    instances = scene.instances
    results = dict(
        img=scene.image.permute(1, 2, 0).cpu().numpy().copy(),
        img_shape=(scene.height, scene.width),
        gt_bboxes=HorizontalBoxes(instances.bboxes),
        # Row numbers travel as labels, so that every other field follows the boxes that survive.
        gt_bboxes_labels=np.arange(len(instances)),
        gt_ignore_flags=instances.ignored.numpy().copy(),
    )
    if 'masks' in instances:
        results['gt_masks'] = BitmapMasks(instances.masks.numpy(), scene.height, scene.width)
    if (transformed := transform(results)) is None:
        return scene  # a stock transform's way to refuse a sample, as when a crop holds no box
    moved = Scene.from_results(transformed)
    rows: torch.Tensor = moved.instances.pop('labels')
    survivors = with_fields(instances[rows], **dict(moved.instances.items()))
    return Scene(moved.image.to(scene.image.device), survivors)
