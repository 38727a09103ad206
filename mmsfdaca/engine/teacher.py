"""Moving the teacher towards the student."""

from dataclasses import dataclass

import torch
from mmdet.registry import HOOKS
from mmengine.dataset import InfiniteSampler
from mmengine.hooks import Hook
from mmengine.runner import IterBasedTrainLoop, Runner
from torch import Tensor, nn

from mmsfdaca.engine.access import bare_model, check_not_diverged
from mmsfdaca.engine.loops import ResumableTrainLoop
from mmsfdaca.errors import InputError


@torch.no_grad()
def blend(target: nn.Module, source: nn.Module, keep: float) -> None:
    """target = keep * target + (1 - keep) * source, buffers too; counters are copied."""
    ours, theirs = [], []
    for own, other in zip(_tensors(target), _tensors(source), strict=True):
        if own.is_floating_point():
            ours.append(own)
            theirs.append(other)
        else:
            own.copy_(other)
    torch._foreach_lerp_(ours, theirs, 1 - keep)


def _tensors(module: nn.Module) -> list[Tensor]:
    return [*module.parameters(), *module.buffers()]


@HOOKS.register_module()
@dataclass(eq=False)
class TeacherEMAHook(Hook):
    """teacher = alpha * teacher + (1 - alpha) * student, buffers too (SF-DACA, Eq. 6)."""

    alpha: float  # the share of itself that the teacher keeps
    interval: int = 1  # epochs, or steps, between updates
    by_epoch: bool = True  # whether `interval` counts epochs

    def __post_init__(self) -> None:
        if not 0 <= self.alpha <= 1 or self.interval < 1:
            raise InputError('TeacherEMAHook needs alpha in [0, 1] and an interval of 1 or more')

    def before_train(self, runner: Runner) -> None:
        unit = 'epoch' if self.by_epoch else 'step'
        length = runner.max_epochs if self.by_epoch else runner.max_iters
        if self.by_epoch and not _has_epochs(runner):
            raise InputError(
                'the teacher would never update: this loop and sampler do not end epochs. '
                'Use ResumableTrainLoop, or set by_epoch=False on TeacherEMAHook'
            )
        if self.interval > length:
            raise InputError(
                f'the teacher would never update: its interval is {self.interval} {unit}s, '
                f'and the run has {length}'
            )
        runner.logger.info(f'Teacher EMA: alpha {self.alpha}, every {self.interval} {unit}(s)')

    def after_train_iter(self, runner: Runner, *args: object, **kwargs: object) -> None:
        if not self.by_epoch and self.every_n_train_iters(runner, self.interval):
            self._update(runner)

    def after_train_epoch(self, runner: Runner) -> None:
        if self.by_epoch and self.every_n_epochs(runner, self.interval):
            self._update(runner)

    def _update(self, runner: Runner) -> None:
        model = bare_model(runner)
        check_not_diverged(model.student, runner)
        blend(model.teacher, model.student, self.alpha)


def _has_epochs(runner: Runner) -> bool:
    if isinstance(runner.train_loop, ResumableTrainLoop):
        return True
    endless = isinstance(runner.train_dataloader.sampler, InfiniteSampler)
    return not endless and not isinstance(runner.train_loop, IterBasedTrainLoop)
