"""Keeping the processes of a distributed run alike."""

import torch
from mmengine.dist import all_reduce, get_world_size
from torch import nn

from mmsfdaca.models.modes import batch_norms


@torch.no_grad()
def share_batch_norm_statistics(model: nn.Module) -> None:
    """Average them over the ranks, each of which has seen other images. DDP leaves them apart."""
    if get_world_size() == 1:
        return
    if buffers := [buffer for layer in batch_norms(model) for buffer in layer.buffers()]:
        # In double precision, so that frozen ones stay exact.
        flat = torch.cat([buffer.flatten() for buffer in buffers]).double()
        all_reduce(flat)
        means = flat.div_(get_world_size()).split([buffer.numel() for buffer in buffers])
        torch._foreach_copy_(buffers, [mean.view_as(b) for mean, b in zip(means, buffers)])
