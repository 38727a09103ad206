"""Keeping the processes of a distributed run alike."""

import torch
from mmengine.dist import all_reduce, get_world_size
from torch import nn

from mmsfdaca.detectors.modes import batch_norms


@torch.no_grad()
def share_batch_norm_statistics(model: nn.Module) -> None:
    """Average them over the ranks, each of which has seen other images. DDP leaves them apart."""
    if get_world_size() == 1:
        return
    layers = batch_norms(model)  # their counters are the same on every rank
    if buffers := [
        buffer for layer in layers for buffer in (layer.running_mean, layer.running_var)
    ]:
        # In double precision, so that frozen ones stay exact.
        flat = torch.cat([buffer.flatten() for buffer in buffers]).double()
        all_reduce(flat)
        means = flat.div_(get_world_size()).to(buffers[0].dtype)  # a foreach copy may not convert
        torch._foreach_copy_(buffers, means.split([buffer.numel() for buffer in buffers]))
