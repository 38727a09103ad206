"""Adding up named losses."""

from collections.abc import Mapping
from functools import reduce

import torch
from torch import Tensor


def parse_losses(losses: Mapping[str, Tensor | list[Tensor]]) -> tuple[Tensor, dict[str, Tensor]]:
    """mmengine's method of this name, without its calls that average a scalar or add it to 0."""
    figures = {name: _summed_means(value) for name, value in losses.items()}
    total = reduce(torch.add, (value for name, value in figures.items() if 'loss' in name))
    return total, {'loss': total, **figures}


def _summed_means(value: Tensor | list[Tensor]) -> Tensor:
    parts = [value] if isinstance(value, Tensor) else value
    return reduce(torch.add, (part.mean() if part.ndim else part for part in parts))
