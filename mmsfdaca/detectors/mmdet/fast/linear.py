"""Wide fp32 layers on a CPU."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from mmsfdaca.detectors.modes import standing_in

WIDE = 1_000_000  # weights


@contextmanager
def quick_linears(head: nn.Module, inputs: Tensor) -> Iterator[None]:
    """Run them on oneDNN. PyTorch's choice, MKL, is under half as fast on AMD's processors."""
    wanted = inputs.is_cpu and len(inputs) and not torch.is_autocast_enabled('cpu')
    with ExitStack() as stack:
        for layer in head.modules() if wanted and torch.backends.mkldnn.is_available() else ():
            if type(layer) is nn.Linear and layer.weight.numel() >= WIDE:
                stack.enter_context(standing_in(layer, forward=partial(_on_onednn, layer)))
        yield


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return _linear(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        of_bias = gradient.sum(dim=0) if ctx.needs_input_grad[2] else None
        return _linear(gradient, weight.T), _linear(gradient.T, rows.T), of_bias


def _linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, 'none', [], '')


def _on_onednn(layer: nn.Linear, rows: Tensor) -> Tensor:
    return _Linear.apply(rows, layer.weight, layer.bias)
