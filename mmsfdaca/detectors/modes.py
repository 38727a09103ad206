"""Temporary changes to a detector, which is otherwise left as its author built it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm


def batch_norms(model: nn.Module) -> list:
    """The BatchNorm layers that keep statistics."""
    return [m for m in model.modules() if isinstance(m, _BatchNorm) and m.track_running_stats]


def evaluating(model: nn.Module) -> AbstractContextManager:
    """Eval mode, after which each layer is back in its own mode; `train()` would wake them all."""
    return standing_in(*(module for module in model.modules() if module.training), training=False)


@contextmanager
def standing_in(*owners: object, **attributes: object) -> Iterator[None]:
    """Shadow methods, submodules or settings of these objects, and not of their children."""
    spaces = [vars(owner) for owner in owners]
    hidden = [{name: own[name] for name in attributes if name in own} for own in spaces]
    for own in spaces:
        own.update(attributes)
    try:
        yield
    finally:
        for own, before in zip(spaces, hidden):
            for name in attributes:
                own.pop(name, None)
            own.update(before)
