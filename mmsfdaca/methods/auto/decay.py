"""Keeping the student near the weights that it started from."""

from dataclasses import dataclass

import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmsfdaca.engine.access import bare_model
from mmsfdaca.errors import InputError

SHORTEST = 100  # steps; less would undo what a brief run has learnt


@HOOKS.register_module()
@dataclass(eq=False)
class DecayToTeacherHook(Hook):
    """Weight decay towards the teacher, and not towards zero (L2-SP, Li et al., 2018).

    A change that the images keep asking for stays, and the noise of single steps fades. A longer
    run has more images, and so is held back less.
    """

    memory: float = 0.5  # how long a change takes to fade, as a share of the run

    priority = 'ABOVE_NORMAL'  # before any hook reads the student

    def __post_init__(self) -> None:
        if self.memory <= 0:
            raise InputError(f'DecayToTeacherHook needs a memory above 0, not {self.memory}')

    @torch.no_grad()
    def after_train_iter(self, runner: Runner, *args: object, **kwargs: object) -> None:
        model, steps = bare_model(runner), max(SHORTEST, self.memory * runner.max_iters)
        torch._foreach_lerp_(
            [*model.student.parameters()], [*model.teacher.parameters()], 1 / steps
        )
