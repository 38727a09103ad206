"""Autocast's casts of a network's weights, as one call and not one for each weight."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmsfdaca.models.modes import standing_in

LARGE = 4_000_000  # weights, from which a lasting copy costs more memory than its call is worth


class BatchedCasts:
    """Keeps the memory for one network's lowered weights and their raised gradients."""

    def __init__(self) -> None:
        self._buffers: dict[tuple, list[Tensor]] = {}

    @contextmanager
    def serving(self, network: nn.Module, dtype: torch.dtype) -> Iterator[None]:
        """Inside, layers that autocast lowers to `dtype` share copies made at their first use."""
        layers = _small_layers(network) if dtype != torch.float32 else []
        lowered = cache(partial(self._lower, layers, dtype))
        with ExitStack() as stack:
            for layer in layers:
                forward = partial(_forward, layer, dtype, lowered)
                stack.enter_context(standing_in(layer, forward=forward))
            yield

    @torch.enable_grad()  # the first use may have no gradient, though a later one does
    def _lower(self, layers: list, dtype: torch.dtype) -> dict[Tensor, Tensor]:
        weights = [weight for layer in layers for weight in layer.parameters()]
        copies = _Cast.apply(self, dtype, *weights)
        return {w: copy if w.requires_grad else copy.detach() for w, copy in zip(weights, copies)}

    def converted(self, tensors: list[Tensor], dtype: torch.dtype) -> list[Tensor]:
        """Copies that last until the next tensors of these shapes are converted."""
        key = (dtype, tensors[0].device, *(tensor.shape for tensor in tensors))
        if key not in self._buffers:
            self._buffers[key] = [torch.empty_like(tensor, dtype=dtype) for tensor in tensors]
        torch._foreach_copy_(self._buffers[key], tensors)
        return [buffer.data for buffer in self._buffers[key]]


class _Cast(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, casts: BatchedCasts, dtype: torch.dtype, *weights: Tensor) -> tuple:
        ctx.casts = casts
        ctx.set_materialize_grads(False)  # or weight decay would reach the layers that never ran
        return tuple(casts.converted(list(weights), dtype))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple:
        raised = ctx.casts.converted([g for g in gradients if g is not None], torch.float32)
        # Autograd keeps what it is given as `.grad`, which the next step must not write over.
        owned = iter(torch._foreach_mul(raised, 1))
        return None, None, *(None if gradient is None else next(owned) for gradient in gradients)


def _small_layers(network: nn.Module) -> list:
    modules: list = list(network.modules())
    if any(getattr(module, 'with_cp', False) for module in modules):
        return []  # these run again in the backward pass, when the copies are no longer served
    return [
        layer
        for layer in modules
        if type(layer) in (nn.Conv2d, nn.Linear)
        and 'weight' in layer._parameters
        and layer.weight.numel() < LARGE
    ]


def _forward(layer: Any, dtype: torch.dtype, lowered: Callable[[], dict], inputs: Tensor) -> Tensor:
    device = inputs.device.type
    if not (torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) == dtype):
        return type(layer).forward(layer, inputs)
    operate: Any = F.linear if type(layer) is nn.Linear else layer._conv_forward
    return operate(inputs, lowered()[layer.weight], lowered().get(layer.bias))
