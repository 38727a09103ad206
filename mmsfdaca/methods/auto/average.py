"""Handing over steadier weights than those of the student's last step."""

import copy

import numpy as np
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmsfdaca.engine.access import bare_model
from mmsfdaca.engine.teacher import blend
from mmsfdaca.errors import InputError

NOTHING_TO_LEARN = (
    "the images match the detector's own BatchNorm statistics, and its boxes are too unsteady to "
    'teach it more'
)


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


@HOOKS.register_module()
class AnchorStudentHook(Hook):
    """After the last step, pulls the student back towards a `Consensus` labeler's fixed teacher.

    An unsteady teacher gives noisy labels, and going part of the way keeps most of their gain and
    little of their noise. With no shift to undo they are noise alone, so the student keeps nothing,
    and the run ends at its first step.

    Args:
        steady_shares: The teacher's steady shares below which the student keeps the least of its
            change, and above which it keeps all.
        least: That least share.

    Attributes:
        problem: Why the run was ended, if it was.
    """

    def __init__(
        self, steady_shares: tuple[float, float] = (0.65, 0.9), least: float = 0.7
    ) -> None:
        self.steady_shares = steady_shares
        self.least = least
        self.problem: str | None = None

    def after_train_iter(self, runner: Runner, *args: object, **kwargs: object) -> None:
        model = bare_model(runner)
        keep = float(np.interp(model.labeler.steady_share, self.steady_shares, (self.least, 1)))
        if keep < 1 and not model.labeler.shifted:
            keep, self.problem = 0, NOTHING_TO_LEARN
            runner.logger.warning(f'Stopping: {self.problem}')
            runner.train_loop.stop_reason = self.problem
        if self.problem or self.is_last_train_iter(runner):
            runner.logger.info(f'The student keeps {keep:.2f} of its change')
            blend(model.student, model.teacher, keep)
