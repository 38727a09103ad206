"""Joining the processes of a distributed run, and keeping them alike."""

import torch
from mmengine.dist import all_reduce, get_world_size, init_dist, is_distributed
from torch import nn

from mmsfdaca.compat.devices import on_gpu
from mmsfdaca.detectors.modes import batch_norms


def join_ranks(launcher: str) -> None:
    """Meet the launcher's other processes, if there is a launcher and that is still to do."""
    if launcher == 'none' or is_distributed():
        return
    if on_gpu():
        init_dist(launcher)
    else:
        torch.distributed.init_process_group('gloo')  # mmengine's launchers assume GPUs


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
