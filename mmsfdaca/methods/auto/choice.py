"""Choosing, without labels, which weights to hand over."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from mmdet.registry import HOOKS
from mmdet.utils import InstanceList
from mmengine.runner import Runner

from mmsfdaca.detectors import View
from mmsfdaca.engine.access import bare_model
from mmsfdaca.engine.guard import has_collapsed
from mmsfdaca.engine.teacher import blend
from mmsfdaca.evaluation import coco_ap
from mmsfdaca.methods.auto.agreement import Agreement, agreement
from mmsfdaca.methods.auto.average import AverageStudentHook
from mmsfdaca.methods.auto.calibration import Calibration, with_chances
from mmsfdaca.methods.auto.corrections import predict_view, set_statistics
from mmsfdaca.methods.auto.decision import SOURCE, STATISTICS, TRAINED, Candidate, decide
from mmsfdaca.methods.auto.fusion import fuse
from mmsfdaca.methods.auto.held_out import HeldOutSampler, split
from mmsfdaca.models import SourceFreeDetector
from mmsfdaca.models.run import RunContext

STUDENT_VIEWS = ((1.4, True), (0.75, False), (1.0, True))  # not the plain one, which is judged
FEWEST_IMAGES = 5
ROUND, ENOUGH = 64, 100  # held-out images are added this many at a time, until so many objects
RESAMPLES = 200
RECORDED = ('name', 'score', 'tight', 'with_teacher')
UNJUDGED = dict(
    winner=SOURCE, reason='the run gave no change that could be judged', images=0, candidates=[]
)


@HOOKS.register_module()
class ChooseWeightsHook(AverageStudentHook):
    """When the run ends, makes the student the best of a few candidates on the held-out images.

    They are the source, the corrected statistics, the student's moving average, and weight
    interpolations (WiSE-FT) between its start and that average. Each is scored by its `Agreement`
    with pseudo-labels to which the `Consensus` labeler and the trained student contribute equally:
    either alone would favour its own weights. The record is left in the message hub, as `choice`.

    Args:
        memory: How far back the average reaches, as a share of the run.
        blends: The shares of the student's change that the interpolations keep.
    """

    priority = 'LOW'  # after the guard, which may end the run, and before a checkpoint is written

    def __init__(self, memory: float = 0.4, blends: Sequence[float] = (0.5, 0.75)) -> None:
        super().__init__(memory)
        self.kept = {f'{share:.0%} trained': share for share in sorted(blends)} | {TRAINED: 1.0}
        self.choice: dict | None = None
        self.stop_reason: str | None = None

    def before_run(self, runner: Runner) -> None:
        if isinstance(sampler := runner.train_dataloader.sampler, HeldOutSampler):
            sampler.suit(RunContext(runner))

    def before_train(self, runner: Runner) -> None:
        super().before_train(runner)
        if self.stop_reason:
            runner.train_loop.stop_reason = self.stop_reason
        if self.choice and (self.stop_reason or runner.iter >= runner.max_iters):
            self._hand_over(runner, self.choice)

    def before_train_iter(self, runner: Runner, *args: object, **kwargs: object) -> None:
        if not runner.iter and (obstacle := _obstacle(bare_model(runner))):
            runner.train_loop.stop_reason, runner.train_loop.stop_training = obstacle, True

    def after_train_iter(self, runner: Runner, *args: object, **kwargs: object) -> None:
        model, stops = bare_model(runner), runner.train_loop.stop_training
        if not stops:
            super().after_train_iter(runner)
        if stops or self.is_last_train_iter(runner):
            unjudged = has_collapsed(runner) or _obstacle(model)
            self._hand_over(runner, UNJUDGED if unjudged else self._choose(model))

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        super().before_save_checkpoint(runner, checkpoint)
        checkpoint['choice'] = (self.choice, self.stop_reason)

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        super().after_load_checkpoint(runner, checkpoint)
        if self.resumed:
            self.choice, self.stop_reason = checkpoint.get('choice', (None, None))

    def candidates(self, model: SourceFreeDetector) -> list[str]:
        return [SOURCE, *([STATISTICS] if model.labeler.start_share else []), *self.kept]

    def become(self, model: SourceFreeDetector, candidate: str) -> None:
        """Give the student a candidate's weights."""
        model.student.load_state_dict(model.teacher.state_dict())
        if candidate != SOURCE:
            set_statistics(model.student, model.labeler.statistics[model.labeler.start_share])
        if candidate in self.kept:
            blend(model.student, self.average, keep=1 - self.kept[candidate])

    def _hand_over(self, runner: Runner, choice: dict) -> None:
        self.choice, self.stop_reason = choice, getattr(runner.train_loop, 'stop_reason', None)
        self.become(bare_model(runner), choice['winner'])
        runner.message_hub.update_info('choice', choice)
        runner.logger.info(f'Chosen: {choice}')

    def _choose(self, model: SourceFreeDetector) -> dict:
        indices, teachers = _held_out(model)
        count, labeler = len(indices), model.labeler

        def predict(name: str, views: Sequence[tuple[float, bool]] = ()) -> InstanceList:
            self.become(model, name)
            return model.context.images.map(
                partial(_student_finds, model, views), indices, f'Judging: {name}'
            )

        students = predict(TRAINED, STUDENT_VIEWS)
        judges = (
            map(Calibration.above_noise(found, labeler.ramp[0]).relative, found)
            for found in (teachers, students)
        )
        labels = [with_chances(fuse(two), labeler.ramp, labeler.rival_iou) for two in zip(*judges)]
        taught = list(map(labeler.calibrated, teachers))
        resamples = np.random.default_rng(0).multinomial(count, [1 / count] * count, RESAMPLES)

        def judged(name: str) -> Candidate:
            found = predict(name)
            return Candidate(
                name,
                score=agreement(found, labels),
                resampled=Agreement.of(found, labels).score(resamples),
                tight=agreement(found, labels, coco_ap.IOUS),
                with_teacher=agreement(found, taught),
                share=self.kept.get(name, 1),
            )

        candidates = list(map(judged, self.candidates(model)))
        if (informative := sum(bool(own.chances.any()) for own in labels)) < FEWEST_IMAGES:
            winner, reason = SOURCE, f'only {informative} of the held-out images show an object'
        else:
            winner, reason = decide(*candidates)
        listed = [{key: getattr(own, key) for key in RECORDED} for own in candidates]
        return dict(winner=winner, reason=reason, images=count, candidates=listed)


def _student_finds(
    model: SourceFreeDetector, views: Sequence[tuple[float, bool]], shown: View
) -> InstanceList:
    """Its fused boxes in these test-time views; with none, its own in the images as they are."""
    if not views:
        return predict_view(model, 'student', shown.images)
    found = [predict_view(model, 'student', shown.images, *view) for view in views]
    return [fuse(own, [scale for scale, _ in views]) for own in zip(*found)]


def _obstacle(model: SourceFreeDetector) -> str | None:
    """Why no amount of training could be shown to help, if that is so."""
    if len(split(len(model.context.images))[1]) < FEWEST_IMAGES:
        return f'auto needs {2 * FEWEST_IMAGES} images or more, as it holds some out to judge by'
    if not model.labeler.sees_objects:
        return (
            'the detector finds nothing in these images twice, beyond what it finds in blank ones'
        )
    return None


def _held_out(model: SourceFreeDetector) -> tuple[np.ndarray, InstanceList]:
    """Enough of the held-out images, and what the teacher finds in them."""
    images, labeler = model.context.images, model.labeler
    indices, found = split(len(images))[1], []
    for first in range(0, len(indices), ROUND):
        some = indices[first : first + ROUND]
        found += images.map(partial(labeler.fused, model), some, 'Labelling held-out images')
        if sum(labeler.calibrated(own).chances.sum() for own in found) >= ENOUGH:
            break
    return indices[: len(found)], found
