"""A watch for collapse during adaptation."""

import math
from dataclasses import asdict, dataclass

import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmsfdaca.detectors import Detector
from mmsfdaca.detectors.modes import standing_in
from mmsfdaca.engine.access import bare_model
from mmsfdaca.engine.health import DetectionStatistics, boxes_above, confident_score, diagnose
from mmsfdaca.errors import Diverged, one_of
from mmsfdaca.models import SourceFreeDetector
from mmsfdaca.models.run import RunContext, shuffled

SAVED = ('history', 'score_thr', 'first_boxes', 'source_weights')


@HOOKS.register_module()
@dataclass(eq=False)
class HealthGuardHook(Hook):
    """Counts the detections in a fixed sample of target images, against the source's.

    It objects when boxes vanish, explode or drift, or when a common class disappears. It reads
    no label, and does nothing in supervised training.
    """

    action: str = 'warn'  # or 'stop', and go back to the source's weights
    images: int = 32  # the size of the sample
    checks: int = 4  # how many to make during the run; the last is at its end
    max_interval: int = 1000  # the most steps between two checks

    priority = 'BELOW_NORMAL'  # after the teacher has moved, and before a checkpoint is written

    def __post_init__(self) -> None:
        self.stops = one_of(('warn', 'stop'), 'action', self.action) == 'stop'
        # For each check, its `step`, its `DetectionStatistics`, and a `problem` or None.
        self.history: list[dict] = []
        self.score_thr = 0.0
        self.first_boxes: list[torch.Tensor] = []
        self.source_weights: dict[str, torch.Tensor] = {}
        # What will be handed over, if that is not the model's own result.
        self.watched: Detector | None = None

    @property
    def problem(self) -> str | None:
        return self.history[-1]['problem'] if self.history else None

    def before_prepare(self, runner: Runner) -> None:
        """The first check is of the untouched source: preparation may already do harm."""
        if self.stops:
            weights = bare_model(runner).result.state_dict()
            self.source_weights = {key: weights[key].to('cpu', copy=True) for key in weights}
        self._check(runner, 0)

    def before_train(self, runner: Runner) -> None:
        self.watching = isinstance(bare_model(runner), SourceFreeDetector)
        self.interval = min(math.ceil(runner.max_iters / self.checks), self.max_interval)
        if self.watching and not self.history:
            self.before_prepare(runner)  # which only `SafeRunner` calls
        elif self.stops and self.problem:
            self.stop(runner, self.problem)
        elif self.watching and not runner.max_iters:
            self._check(runner, 0)

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: object = None, outputs: dict | None = None
    ) -> None:
        if self.every_n_train_iters(runner, self.interval) or self.is_last_train_iter(runner):
            if outputs and not math.isfinite(loss := float(outputs['loss'].detach())):
                raise Diverged(f'the loss is {loss}', runner.iter + 1)  # under a stock loop
            if self.watching:
                self._check(runner, runner.iter + 1)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if self.history:
            checkpoint['health'] = {name: getattr(self, name) for name in SAVED}

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if runner.cfg.get('resume') and 'health' in checkpoint:
            saved = checkpoint['health']
            saved.setdefault('source_weights', saved.get('healthy_weights'))  # as 0.2.0 stored it
            for name in SAVED:
                setattr(self, name, saved[name])

    def stop(self, runner: Runner, reason: str) -> None:
        """End the run, with the source's weights in both networks."""
        model = bare_model(runner)
        for net in (model.student, model.teacher):
            net.load_state_dict(self.source_weights)
        runner.train_loop.stop_reason = reason
        runner.train_loop.stop_training = True  # all that a stock loop reads

    def _check(self, runner: Runner, step: int) -> None:
        self.history.append(self._examine(runner, step))
        if self.problem:
            runner.logger.warning(f'Health guard, step {step}: {self.problem}')
        if self.stops and self.problem:
            self.stop(runner, self.problem)

    @torch.no_grad()
    def _examine(self, runner: Runner, step: int) -> dict:
        model, images = bare_model(runner), RunContext(runner).images
        with standing_in(model, **{model.output: self.watched or model.result}):
            found = images.map(
                lambda view: model.detect(model.output, view.images),
                shuffled(len(images))[: self.images],
                'Checking',
            )
        if not self.history:
            self.score_thr = confident_score(torch.cat([instances.scores for instances in found]))
            self.first_boxes = boxes_above(self.score_thr, found)
        names = list(runner.train_dataloader.dataset.metainfo.get('classes', ()))
        now = DetectionStatistics.of(found, self.first_boxes, self.score_thr, len(names))
        names += map(str, range(len(names), len(now.counts)))
        start = self.history[0]['counts'] if self.history else now.counts
        problem = diagnose(start, now, len(found), names, model.labeler.expected_boxes)
        curves = {f'health/{name}': count / len(found) for name, count in zip(names, now.counts)}
        runner.visualizer.add_scalars({**curves, 'health/mean_score': now.mean_score}, step=step)
        return dict(step=step, images=len(found), problem=problem, **asdict(now))


def guard_of(runner: Runner) -> HealthGuardHook | None:
    return next((hook for hook in runner.hooks if isinstance(hook, HealthGuardHook)), None)


def has_collapsed(runner: Runner) -> bool:
    """Whether the guard has ended the run."""
    guard = guard_of(runner)
    return bool(guard and guard.stops and guard.problem)
