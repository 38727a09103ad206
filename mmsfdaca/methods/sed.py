"""SED (Li et al., 2021), approximate: choosing the score threshold by self-entropy descent."""

import copy
import logging
from collections.abc import Callable, Sequence

import torch
from mmdet.registry import MODELS
from mmengine.logging import print_log
from mmengine.optim import build_optim_wrapper
from torch import Tensor

from mmsfdaca.detectors import Detector
from mmsfdaca.detectors.modes import standing_in
from mmsfdaca.errors import InputError
from mmsfdaca.models import SourceFreeDetector, Step, TargetImages
from mmsfdaca.models.labelers import FixedLabels
from mmsfdaca.models.terms.context import agree_across_ranks
from mmsfdaca.models.terms.proposals import require_roi_head
from mmsfdaca.models.terms.self_training import detection_loss

THRESHOLDS = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
PROPOSALS = 100  # the source model's best, at which every trial's entropy is measured


def self_entropy(logits: Tensor) -> Tensor:
    """-(1/K) sum p log p over the K classes, averaged over the rows."""
    return torch.special.entr(logits.softmax(dim=1)).sum() / max(1, logits.numel())


def first_minimum(candidates: Sequence[float], cost: Callable[[float], float]) -> float:
    """Walk the candidates in order, and stop at the last one before the cost rises."""
    best, lowest = candidates[0], float('inf')
    for candidate in candidates:
        if (value := cost(candidate)) > lowest:
            break
        best, lowest = candidate, value
    return best


@MODELS.register_module()
class SelfEntropyDescent(FixedLabels):
    """`FixedLabels` at the threshold whose labels train the most certain detector.

    Args:
        thresholds: The candidates; they are tried from high to low.
        trial_steps: How long a copy of the source model is trained for each. By default the
            candidates share three quarters of the run's length.
    """

    def __init__(
        self, thresholds: Sequence[float] = THRESHOLDS, trial_steps: int | None = None
    ) -> None:
        if not thresholds:
            raise InputError('SelfEntropyDescent needs at least one of its thresholds')
        super().__init__(min(thresholds))
        self.thresholds = sorted(thresholds, reverse=True)
        self.trial_steps = trial_steps

    def setup(self, detector: Detector) -> None:
        require_roi_head(detector, 'SED')

    def prepare(self, model: SourceFreeDetector, images: TargetImages) -> None:
        super().prepare(model, images)
        steps = self.trial_steps or max(1, model.context.steps * 3 // 4 // len(self.thresholds))
        probes = [
            model.run('teacher', view).proposals()[0][:PROPOSALS] for view in images.sample(steps)
        ]
        usable = self._passable(model, images, steps)

        def entropy_after_training(threshold: float) -> float:
            self.score_thr = threshold
            with standing_in(model, student=copy.deepcopy(model.student)):
                self._train(model, images, steps)
                entropy = _mean_entropy(model, images, probes)
            print_log(f'SED: threshold {threshold}, self-entropy {entropy:.6f}', 'current')
            return entropy

        self.score_thr = first_minimum(usable, entropy_after_training)
        print_log(f'SED: chose {self.score_thr}, by trials of {steps} steps', 'current')
        if self.score_thr in (usable[0], usable[-1]):
            message = f'SED found no minimum inside its range, and takes its end, {self.score_thr}'
            print_log(message, 'current', logging.WARNING)

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.score_thr, dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        self.score_thr = float(state)

    def _passable(self, model: SourceFreeDetector, images: TargetImages, count: int) -> list[float]:
        """The thresholds that some box passes: an untrained copy could have the least entropy."""
        scores = [self(Step(model, view), 'teacher')[0].scores for view in images.sample(count)]
        agree_across_ranks(highest := torch.cat([*scores, torch.zeros(1)]).max())
        return [cut for cut in self.thresholds if cut < highest] or self.thresholds[-1:]

    def _train(self, model: SourceFreeDetector, images: TargetImages, steps: int) -> None:
        torch.manual_seed(0)  # the trials differ in their threshold alone
        config = copy.deepcopy(model.context.optim_wrapper)
        optimiser = build_optim_wrapper(model.student, config)
        for done in range(0, steps, len(images)):
            for view in images.sample(steps - done):
                step = Step(model, view)
                optimiser.update_params(detection_loss(step.run('student'), step.labels('teacher')))


@torch.no_grad()
def _mean_entropy(model: SourceFreeDetector, images: TargetImages, probes: list[Tensor]) -> float:
    model.student.eval()
    entropies = [
        self_entropy(model.run('student', view).rois([boxes]).logits)
        for view, boxes in zip(images.sample(len(probes)), probes, strict=True)
    ]
    agree_across_ranks(entropy := torch.stack(entropies).mean())
    return float(entropy)
