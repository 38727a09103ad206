"""Moving small arrays between host and device. Only the way down makes the host wait."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device, non_blocking=True)


def download(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy()


@lru_cache(maxsize=256)
def constant(values: tuple[float, ...], device: torch.device) -> Tensor:
    return upload(np.array(values, np.float32), device)


@torch.no_grad()
def on_host(scalars: dict[str, Tensor]) -> dict[str, Tensor]:
    """Fetch a step's metrics in one copy, or the logger would wait once for each."""
    remote = {name: value for name, value in scalars.items() if not value.is_cpu}
    if not remote:
        return scalars
    return scalars | dict(zip(remote, torch.stack(list(remote.values())).cpu().unbind()))
