"""Wide fp32 layers on a CPU."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from mmsfdaca.models.modes import standing_in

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


def _on_onednn(layer: nn.Linear, rows: Tensor) -> Tensor:
    return torch.ops.aten.mkldnn_linear(rows.to_mkldnn(), layer.weight, layer.bias).to_dense()
