"""Temporary changes to a detector, which is otherwise left as its author built it."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm


def batch_norms(model: nn.Module) -> list:
    """The BatchNorm layers that keep statistics."""
    return [m for m in model.modules() if isinstance(m, _BatchNorm) and m.track_running_stats]


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Eval mode, after which each layer is back in its own mode; `train()` would wake them all."""
    awake = [module for module in model.modules() if module.training]
    for module in awake:
        vars(module)['training'] = False
    try:
        yield
    finally:
        for module in awake:
            vars(module)['training'] = True


@contextmanager
def standing_in(owner: object, **attributes: object) -> Iterator[None]:
    """Shadow methods or submodules of one object."""
    own = vars(owner)
    hidden = {name: own[name] for name in attributes if name in own}
    own.update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            del own[name]
        own.update(hidden)
