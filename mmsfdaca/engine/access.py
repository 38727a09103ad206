"""What hooks and loops need from a runner."""

from typing import Any

import torch
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner
from torch import nn

from mmsfdaca.errors import Diverged

LARGEST_WEIGHT = 1e4  # thousands of times what trained detectors hold


def bare_model(runner: Runner) -> Any:
    """The model inside any DDP wrapper: a `SourceFreeDetector`, or a plain detector."""
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


@torch.no_grad()
def check_not_diverged(model: nn.Module, runner: Runner) -> None:
    """Call this before weights are passed on, to a teacher or to a checkpoint."""
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    if weights and not torch.nn.utils.get_total_norm(weights, float('inf')) < LARGEST_WEIGHT:
        raise Diverged('the weights have blown up', runner.iter + 1)
