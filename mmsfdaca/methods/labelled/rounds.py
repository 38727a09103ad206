"""Training in rounds, and handing over the least change that fits the labels."""

import copy
import math
from collections.abc import Sequence

import numpy as np
from mmdet.registry import HOOKS
from mmdet.utils import InstanceList
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmengine.structures import InstanceData

from mmsfdaca.coco import Boxes
from mmsfdaca.engine.access import bare_model
from mmsfdaca.engine.teacher import blend
from mmsfdaca.evaluation.coco_ap import CocoAP
from mmsfdaca.evaluation.eval_set import EvalSet
from mmsfdaca.methods.auto.corrections import predict_view
from mmsfdaca.methods.auto.decision import SOURCE, TRAINED
from mmsfdaca.models import SourceFreeDetector
from mmsfdaca.models.terms.context import from_rank_0

KEPT = {SOURCE: 0.0, '50% trained': 0.5, '75% trained': 0.75, TRAINED: 1.0}  # of the change
TEACHER = '50% trained'  # more of a few images' change forgets what they do not show
FITTED_IMAGES = 100
TOLERANCE = 3  # points of mAP


@HOOKS.register_module()
class RoundsHook(Hook):
    """Ends each round by making the student a blend of the source and its own moving average.

    That blend labels the images for the next round. The last one is chosen by its `fit`, and the
    record is left in the message hub, as `choice`.

    Args:
        relabel_at: The shares of the run at which a round ends, besides the last. With none, the
            run trains on the labelled images alone.
        memory: How far back the average reaches, as a share of the round.
    """

    priority = 'LOW'  # before a checkpoint is written

    def __init__(self, relabel_at: Sequence[float] = (0.25,), memory: float = 0.4) -> None:
        self.relabel_at, self.memory = relabel_at, memory
        self.resumed: dict = {}

    def before_train(self, runner: Runner) -> None:
        student = bare_model(runner).student
        self.source = {key: value.cpu().clone() for key, value in student.state_dict().items()}
        self.average, self.choice = copy.deepcopy(student).requires_grad_(False), None
        if self.resumed:
            self.source, self.choice = self.resumed['source'], self.resumed['choice']
            self.average.load_state_dict(self.resumed['average'])
            runner.message_hub.update_info('choice', self.choice)

    def after_train_iter(self, runner: Runner, *args: object, **kwargs: object) -> None:
        model, done = bare_model(runner), runner.iter + 1
        bounds = [math.ceil(share * runner.max_iters) for share in (0, *self.relabel_at, 1)]
        start, end = max(at for at in bounds if at < done), min(at for at in bounds if at >= done)
        steps = max(1, min(done - start, self.memory * (end - start)))
        blend(self.average, model.student, keep=1 - 1 / steps)
        if done < end:
            return
        if done < runner.max_iters:
            self._become(model, TEACHER)
            model.teacher.load_state_dict(model.student.state_dict())
            model.labeler.tuned = True
            model.labeler.calibrate(model)
            return
        self.choice = choice = from_rank_0(self._choose(model))
        self._become(model, choice['winner'])
        runner.message_hub.update_info('choice', choice)
        runner.logger.info(f'Chosen: {choice}')

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        average = self.average.state_dict()
        checkpoint['rounds'] = dict(source=self.source, average=average, choice=self.choice)

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        self.resumed = checkpoint.get('rounds', {}) if runner.cfg.get('resume') else {}

    def _become(self, model: SourceFreeDetector, candidate: str) -> None:
        model.student.load_state_dict(self.source)
        if candidate != SOURCE:
            blend(model.student, self.average, keep=1 - KEPT[candidate])

    def _choose(self, model: SourceFreeDetector) -> dict:
        labeler, fits = model.labeler, {}
        # Those with most boxes, so that a large set of mostly empty images still has some.
        sizes = [len(labeler.true_boxes(dict(labelled=at))) for at in range(len(labeler.dataset))]
        view = labeler.load(np.argsort(sizes, kind='stable')[-FITTED_IMAGES:])
        truth = [labeler.true_boxes(meta) for meta in view.metas]
        for candidate in KEPT:
            self._become(model, candidate)
            found = predict_view(model, 'student', view.images)
            fits[candidate] = fit(found, truth)
        winner, reason = decide(fits)
        listed = [dict(name=name, score=own[0]) for name, own in fits.items()]
        return dict(winner=winner, reason=reason, images=len(view), candidates=listed)


def decide(fits: dict[str, tuple[float, float]]) -> tuple[str, str]:
    """The winner and why, from each candidate's `fit`. They come least trained first.

    A few images cannot show what training has cost elsewhere, so no more of it is kept than they
    call for. COCO mAP sees a gain in how tightly boxes are drawn, where the other is already full.
    """
    better = {name: own[0] for name, own in fits.items() if own[1] > fits[SOURCE][1]}
    if not better:
        return SOURCE, 'no change fits the labelled images better than the source does'
    winner = next(name for name, own in better.items() if own >= max(better.values()) - TOLERANCE)
    return winner, (
        f'on the labelled images that it was trained on, its mAP is {better[winner]:.1f} against '
        f"the source's {fits[SOURCE][0]:.1f}, and no more training gains over {TOLERANCE} points"
    )


def fit(found: InstanceList, truth: InstanceList) -> tuple[float, float]:
    """mAP at IoU 0.5, and COCO mAP."""
    objects, ranked = _boxes(truth), _boxes(found)
    ranked = ranked[np.argsort(-ranked.scores, kind='stable')]
    classes = [str(label) for label in range(objects.labels.max() + 1)]
    parts = (
        objects[~objects.ignored],
        objects[objects.ignored],
        ranked[ranked.labels < len(classes)],
    )
    measure = CocoAP(EvalSet([{}] * len(truth), classes, *parts, []))
    metrics = measure.compute(measure.unit_weights)
    return float(metrics['coco_mAP_50',]), float(metrics['coco_mAP',])


def _boxes(instances: InstanceList) -> Boxes:
    images = np.repeat(np.arange(len(instances)), [len(own) for own in instances])
    joined = InstanceData.cat(instances).numpy()
    return Boxes(images, joined.labels, joined.bboxes, joined.scores, joined.ignored)
