"""Channels-last memory, in which convolutions run fastest."""

import torch
from mmdet.models import BaseDetector
from torch import Tensor, nn

from mmsfdaca import compat


def in_channels_last(detector: BaseDetector) -> BaseDetector:
    """Convert all but mmcv's compiled layers, which silently misread any other layout."""
    detector.to(memory_format=torch.channels_last)
    if not compat.ops_are_stand_ins():
        for layer in detector.modules():
            if any(kind.__module__.startswith('mmcv.ops') for kind in type(layer).__mro__):
                layer.to(memory_format=torch.contiguous_format)
                layer.register_forward_pre_hook(_contiguous)
    return detector


def _contiguous(_layer: nn.Module, inputs: tuple) -> tuple:
    return tuple(item.contiguous() if isinstance(item, Tensor) else item for item in inputs)
