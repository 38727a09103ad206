"""Handing over steadier weights than those of the student's last step."""

import copy

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmsfdaca.engine.access import bare_model
from mmsfdaca.engine.guard import guard_of
from mmsfdaca.engine.teacher import blend
from mmsfdaca.errors import InputError


@HOOKS.register_module()
class AverageStudentHook(Hook):
    """Keeps a moving average of the student, which becomes the student after the last step.

    Args:
        memory: How far back the average reaches, as a share of the run.
    """

    def __init__(self, memory: float = 0.25) -> None:
        if not 0 < memory <= 1:
            raise InputError(f'AverageStudentHook needs a memory in (0, 1], not {memory}')
        self.memory = memory
        self.resumed: dict = {}

    def before_train(self, runner: Runner) -> None:
        self.average = copy.deepcopy(bare_model(runner).student).requires_grad_(False)
        if self.resumed:
            self.average.load_state_dict(self.resumed)
        if guard := guard_of(runner):
            guard.watched = self.average  # one step's scores swing enough to raise a false alarm

    def after_train_iter(self, runner: Runner, *args: object, **kwargs: object) -> None:
        student = bare_model(runner).student
        steps = max(1, min(runner.iter + 1, self.memory * runner.max_iters))
        blend(self.average, student, keep=1 - 1 / steps)
        if self.is_last_train_iter(runner):
            blend(student, self.average, keep=0)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        checkpoint['average'] = self.average.state_dict()

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        self.resumed = checkpoint.get('average', {}) if runner.cfg.get('resume') else {}
