"""Count operator calls, and the waits that a GPU would impose, on a machine that has none.

Tensors that would lie on the GPU are marked, and report the make-believe device `cpu:1`. The mark
starts at a model's weights and follows every operator, so host work is told from device work.
"""

import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from mmengine.model import BaseDataPreprocessor
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device('cpu', 1)
# Operators that hand the host a value, or whose output's size depends on the data.
WAITING = {
    *('_local_scalar_dense', 'equal', 'nonzero', 'masked_select', 'bincount', 'nms'),
    *('_unique', '_unique2', 'unique_dim', 'unique_consecutive'),
}
# Not calls that anyone makes: autograd and NumPy conversions show them to a dispatch mode alone.
MARKERS = {'detach', 'lift_fresh'}
INDEXING = {'index', 'index_put', 'index_put_', '_index_put_impl_'}


@dataclass
class Counts:
    calls: Counter = field(default_factory=Counter)  # every operator, views and the host's too
    waits: Counter = field(default_factory=Counter)

    def clear(self) -> None:
        self.calls.clear()
        self.waits.clear()


def tensors_in(*things: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(things) if isinstance(leaf, Tensor)]


def on_device(*things: Any) -> bool:
    return any(getattr(t.untyped_storage(), 'on_device', False) for t in tensors_in(things))


def mark(things: Any, value: bool = True) -> Any:
    for tensor in tensors_in(things):
        tensor.untyped_storage().on_device = value
    return things


class _Operators(TorchDispatchMode):
    def __init__(self, counts: Counts) -> None:
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(
        self, operator: Any, _: Any, args: tuple = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = operator.overloadpacket.__name__, kwargs or {}
        self.counts.calls[name] += name not in MARKERS
        result = operator(*args, **kwargs)
        if not on_device(args, kwargs) and kwargs.get('device') != DEVICE:
            return result
        if self._waits(name, args):
            self.counts.waits[name] += 1
        return result if name == 'copy_' else mark(result)

    @staticmethod
    def _waits(name: str, args: tuple) -> bool:
        if name == 'copy_':  # between host and device; a scalar is filled in instead
            return on_device(args[0]) != on_device(args[1]) and args[1].ndim > 0
        if name in INDEXING:
            indices = tensors_in(args[1])
            if any(not on_device(index) for index in indices):
                return True  # a blocking upload
            fills = name != 'index' and args[2].ndim == 0 and not on_device(args[2])
            return any(index.dtype == torch.bool for index in indices) and not fills
        return name in WAITING


class _Transfers(TorchFunctionMode):
    """On a CPU, copies between host and device never reach an operator, so they are met here."""

    def __init__(self, counts: Counts) -> None:
        super().__init__()
        self.counts = counts

    def __torch_function__(
        self, function: Any, _: Any, args: tuple = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = function.__name__, kwargs or {}
        if function == Tensor.device.__get__ and on_device(args[0]):
            return DEVICE
        if function == Tensor.is_cpu.__get__:  # so that code takes the path it has for a GPU
            return not on_device(args[0])
        if name in ('to', 'cpu'):
            return self._move(*args, **kwargs) if name == 'to' else self._move(args[0], 'cpu')
        if name == 'numpy' and on_device(args[0]):
            raise TypeError('a tensor on the device cannot be read by NumPy')
        result = function(*args, **kwargs)
        uploads = name in ('tensor', 'as_tensor') and kwargs.get('device') == DEVICE
        if uploads or (name in ('new_tensor', 'tolist') and on_device(args[0])):
            self.counts.waits[name] += 1
            mark(result)
        return result

    def _move(self, tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        copy = kwargs.pop('copy', False)
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
        goes = on_device(tensor) if device is None else device == DEVICE or on_device(args)
        crosses = goes != on_device(tensor)
        if crosses and not (goes and non_blocking):
            self.counts.waits['upload' if goes else 'download'] += 1
        moved = tensor.to(
            dtype or tensor.dtype,
            copy=copy or crosses,
            memory_format=layout or torch.preserve_format,
        )
        return mark(moved, goes)


@contextmanager
def counting(*models: nn.Module) -> Iterator[Counts]:
    """Count what runs inside, as if the models were on a GPU."""
    movers = [m for model in models for m in model.modules() if isinstance(m, BaseDataPreprocessor)]
    for model in models:
        mark([*model.parameters(), *model.buffers()])
    for mover in movers:
        mover._device = DEVICE
    counts = Counts()
    try:
        with _Transfers(counts), _Operators(counts):
            yield counts
    finally:
        for mover in movers:
            mover._device = torch.device('cpu')


class PeakMemory(TorchDispatchMode):
    """The most bytes held at once by the tensors that are made inside, on any device."""

    def __init__(self) -> None:
        super().__init__()
        self.held = self.peak = 0

    def __torch_dispatch__(
        self, operator: Any, _: Any, args: tuple = (), kwargs: Any = None
    ) -> Any:
        result = operator(*args, **kwargs or {})
        old = {tensor.untyped_storage() for tensor in tensors_in(args, kwargs)}
        for storage in {tensor.untyped_storage() for tensor in tensors_in(result)} - old:
            self._add(storage.nbytes())
            weakref.finalize(storage, self._add, -storage.nbytes())
        return result

    def _add(self, size: int) -> None:
        self.held += size
        self.peak = max(self.peak, self.held)
