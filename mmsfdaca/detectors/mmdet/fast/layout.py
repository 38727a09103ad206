"""Channels-last memory, in which convolutions run fastest."""

import torch
from mmdet.models import BaseDetector
from torch import Tensor, nn

from mmsfdaca import compat

AVX2_FLOATS = 8  # in one vector register


def to_channels_last(detector: BaseDetector) -> BaseDetector:
    """Convert every layer that works in that layout."""
    detector.to(memory_format=torch.channels_last)
    for layer in detector.modules():
        if _is_compiled_op(layer) or _is_narrow_shortcut(layer):
            layer.to(memory_format=torch.contiguous_format)
            layer.register_forward_pre_hook(_contiguous)
    return detector


def _is_compiled_op(layer: nn.Module) -> bool:
    """mmcv's compiled kernels silently misread any layout but the usual one."""
    from_mmcv = any(kind.__module__.startswith('mmcv.ops') for kind in type(layer).__mro__)
    return from_mmcv and not compat.ops_are_stand_ins()


def _is_narrow_shortcut(layer: nn.Module) -> bool:
    """A strided 1x1 convolution with fewer input channels than an AVX2 register holds.

    In channels-last memory, oneDNN's AVX2 kernel for its weight gradient writes out of bounds.
    """
    return (
        isinstance(layer, nn.Conv2d)
        and layer.kernel_size == (1, 1)
        and layer.stride != (1, 1)
        and layer.in_channels < AVX2_FLOATS
    )


def _contiguous(_layer: nn.Module, inputs: tuple) -> tuple:
    return tuple(item.contiguous() if isinstance(item, Tensor) else item for item in inputs)
