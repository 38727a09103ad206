"""Published schedules, shortened in step with the run."""

import math

from mmdet.registry import HOOKS, PARAM_SCHEDULERS
from mmengine.optim import LinearLR, OptimWrapper
from mmengine.runner import Runner

from mmsfdaca.engine.teacher import TeacherEMAHook

SHORTEST_MEMORY = 100  # steps; with less, the teacher would be almost a copy of the student


def scaled_ema(alpha: float, interval: int, published_steps: int, steps: int) -> tuple[float, int]:
    """The alpha and interval at which the teacher remembers the published share of the run.

    That memory is never lengthened, nor cut below `SHORTEST_MEMORY` steps or half of the run.
    """
    if steps >= published_steps or alpha in (0, 1):
        return alpha, min(interval, steps)
    share = steps / published_steps
    published = -interval / math.log(alpha)
    memory = min(published, max(published * share, min(SHORTEST_MEMORY, steps / 2)))
    interval = max(1, round(interval * share))
    return math.exp(-interval / memory), interval


@HOOKS.register_module()
class ScaledTeacherEMAHook(TeacherEMAHook):
    """`TeacherEMAHook` by steps, quickened for a run that is shorter than the published one.

    Args:
        alpha: As published.
        published_steps: The length of the run for which it was published.
        interval: Steps between updates, as published.
    """

    def __init__(self, alpha: float, published_steps: int, interval: int = 1) -> None:
        super().__init__(alpha, interval, by_epoch=False)
        self.published = (alpha, interval, published_steps)

    def before_train(self, runner: Runner) -> None:
        self.alpha, self.interval = scaled_ema(*self.published, runner.max_iters)
        super().before_train(runner)


@PARAM_SCHEDULERS.register_module()
class ScaledWarmUp(LinearLR):
    """A linear warm-up over `steps` of `published_steps`, or that share of a shorter run.

    Set `by_epoch=False` and leave `end` out: the runner then fills it in with the run's length.
    """

    def __init__(
        self, optimizer: OptimWrapper, steps: int, published_steps: int, end: int, by_epoch: bool
    ) -> None:
        steps = max(2, round(steps * min(1, end / published_steps)))
        super().__init__(optimizer, start_factor=1 / steps, end=steps, by_epoch=by_epoch)
