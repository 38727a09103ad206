"""The optimiser's whole step as one operator."""

from collections.abc import Callable
from typing import Any

import torch
from mmengine.optim import OptimWrapperDict
from torch.optim import SGD, Optimizer

FUSED = ('SGD', 'Adam', 'AdamW')


def with_fused_optimizer(build: Callable[[Any], Any], config: Any) -> Any:
    """Build an `optim_wrapper`, fused unless its config says how to run or has no such kernel."""
    optimizer = config.get('optimizer') if isinstance(config, dict) else None
    if (
        not isinstance(optimizer, dict)
        or optimizer.get('type') not in FUSED
        or optimizer.keys() & {'fused', 'foreach', 'dampening'}
    ):
        return build(config)
    wrapper = build(dict(config, optimizer=dict(optimizer, fused=True)))
    for own in wrapper.values() if isinstance(wrapper, OptimWrapperDict) else [wrapper]:
        own.optimizer.register_step_pre_hook(_ready_state)
    return wrapper


def _ready_state(optimizer: Optimizer, *_: object) -> None:
    """A step pre-hook that gives fused kernels what they take for granted.

    SGD wants momentum for every weight or none, though a term's weights may get their first
    gradient late. All of them walk memory in order, so state must be laid out like its weight.
    """
    for group in optimizer.param_groups:
        for weight in group['params'] if group.get('fused') else ():
            if weight.grad is None:
                continue
            state = optimizer.state[weight]
            if isinstance(optimizer, SGD) and group['momentum'] and 'momentum_buffer' not in state:
                state['momentum_buffer'] = torch.zeros_like(weight)
            for name, value in state.items():
                if name != 'step' and value.stride() != weight.stride():
                    state[name] = torch.empty_like(weight).copy_(value)
