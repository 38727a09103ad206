"""Augmentations on tensors, usable in a dataloader pipeline or on the device."""

from mmsfdaca.transforms.base import Chain, SceneTransform
from mmsfdaca.transforms.composite import QuadComposite
from mmsfdaca.transforms.photometric import StrongAugment
from mmsfdaca.transforms.regions import RegionConfidenceCrop
from mmsfdaca.transforms.scene import Scene

__all__ = [
    'Chain',
    'QuadComposite',
    'RegionConfidenceCrop',
    'Scene',
    'SceneTransform',
    'StrongAugment',
]
