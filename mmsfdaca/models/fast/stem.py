"""The frozen first layers, which are the same in teacher and student and need run only once."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from mmdet.models import ResNet
from torch import Tensor, nn

from mmsfdaca.models.modes import batch_norms, standing_in
from mmsfdaca.models.vgg import VGG16


def stem_of(detector: nn.Module) -> list[nn.Module]:
    """The layers, in order, that turn the input into one frozen tensor; often there are none."""
    backbone: Any = getattr(detector, 'backbone', None)
    if type(backbone) is VGG16 and backbone.frozen_layers:
        layers = list(backbone.features)[: backbone.frozen_layers + 1]  # with the pooling
    elif type(backbone) is ResNet and backbone.frozen_stages > 0 and not backbone.deep_stem:
        layers = [backbone.conv1, backbone.norm1, backbone.relu, backbone.maxpool, backbone.layer1]
    else:
        return []
    parts = [backbone, *nn.ModuleList(layers).modules()]
    hooked = any(part._forward_hooks or part._forward_pre_hooks for part in parts)
    live = any(norm.training for layer in layers for norm in batch_norms(layer))
    learns = any(weight.requires_grad for layer in layers for weight in layer.parameters())
    return [] if hooked or live or learns else layers


class StemComparison:
    """Whether two stems are equal. The device is asked only after one of them was written to."""

    def __init__(self) -> None:
        self._versions: list[tuple[int, int]] = []
        self._equal = False

    def __call__(self, *stems: list[nn.Module]) -> bool:
        ours, theirs = ([*s.parameters(), *s.buffers()] for s in map(nn.ModuleList, stems))
        versions = sorted((tensor.data_ptr(), tensor._version) for tensor in ours + theirs)
        if versions != self._versions:
            flat = (torch.cat([tensor.flatten() for tensor in stem]) for stem in (ours, theirs))
            self._versions, self._equal = versions, torch.equal(*flat)
        return self._equal


@dataclass
class SharedStem:
    """Hands the stem's output on one input from the first network that runs to the second."""

    equal: StemComparison
    waiting: tuple[list[nn.Module], Tensor, Tensor] | None = None  # layers, input and output

    @contextmanager
    def serving(self, detector: nn.Module, inputs: Tensor) -> Iterator[None]:
        layers = stem_of(detector)
        waiting, self.waiting = self.waiting, None
        with ExitStack() as stack:
            if layers and waiting and waiting[1] is inputs and self.equal(layers, waiting[0]):
                for layer in layers:
                    stack.enter_context(standing_in(layer, forward=lambda _: waiting[2]))
            elif layers:

                def keep(_layer: nn.Module, _args: tuple, output: Tensor) -> None:
                    self.waiting = (layers, inputs, output)

                stack.enter_context(layers[-1].register_forward_hook(keep))
            yield
