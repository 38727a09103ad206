"""Choosing the device that models run on, and running out of its memory."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from mmengine.device import utils as mmengine_choice
from mmengine.logging import print_log
from torchvision.ops import nms

from mmsfdaca.errors import InputError

# Only CUDA's own allocator raises `torch.OutOfMemoryError`.
NO_MEMORY = re.compile(r'out of memory|DefaultCPUAllocator|_ALLOC_FAILED|bad_alloc')
LOCAL_RANKS = {'LOCAL_RANK', 'SLURM_LOCALID', 'OMPI_COMM_WORLD_LOCAL_RANK'}


@contextmanager
def using_device(name: str | torch.device | None = None) -> Iterator[None]:
    """Make it mmengine's device: 'cpu', 'cuda' or 'cuda:N', and by default a GPU that works."""
    device = _default() if name is None else _checked(str(name))
    previous, mmengine_choice.DEVICE = mmengine_choice.DEVICE, device.type
    try:
        with nullcontext() if device.index is None else torch.cuda.device(device):
            yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(
            f'out of memory on {device}: lower train_dataloader.batch_size or the scale in the '
            "config's pipeline, or use a --device with more"
        ) from error
    finally:
        mmengine_choice.DEVICE = previous


def on_gpu() -> bool:
    return mmengine_choice.get_device() == 'cuda'


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        isinstance(error, RuntimeError) and bool(NO_MEMORY.search(str(error)))
    )


def _default() -> torch.device:
    """mmengine would take Apple's MPS too, which lacks ops that adaptation needs."""
    try:
        return _checked('cuda' if on_gpu() else 'cpu')
    except InputError as error:
        print_log(f'Running on the CPU: {error}', 'current', logging.WARNING)
        return torch.device('cpu')


def _checked(name: str) -> torch.device:
    if not re.fullmatch(r'cpu|cuda(:(0|[1-9]\d?))?', name):
        raise InputError(f'--device must be cpu, cuda or cuda:N, not {name!r}: our ops need those')
    if (device := torch.device(name)).type == 'cpu':
        return device
    if (device.index or 0) >= (count := torch.cuda.device_count()):
        raise InputError(f'there is no device {name}: torch sees {count} GPU(s)')
    if os.environ.keys() & LOCAL_RANKS:  # a trial would take memory on another process's GPU
        return device
    try:  # torch or torchvision may have been built without this GPU's kernels
        nms(torch.ones(1, 4, device=device), torch.ones(1, device=device), 0.5)
    except RuntimeError as error:
        raise InputError(f'{name} cannot be used: {str(error).splitlines()[0][:200]}') from error
    return device
