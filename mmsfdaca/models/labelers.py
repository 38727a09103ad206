"""The basic labeler."""

import torch
from mmdet.registry import MODELS
from mmdet.utils import InstanceList

from mmsfdaca.errors import InputError
from mmsfdaca.models.images import TargetImages
from mmsfdaca.models.parts import Labeler
from mmsfdaca.models.source_free import SourceFreeDetector
from mmsfdaca.models.step import Step
from mmsfdaca.transforms.scene import above

SEARCHED_IMAGES = 500  # enough to meet a finding in a screening set


@MODELS.register_module()
class ScoreThreshold(Labeler):
    """Keep the detections that score above `score_thr`."""

    def __init__(self, score_thr: float) -> None:
        super().__init__()
        self.score_thr = score_thr

    def prepare(self, model: SourceFreeDetector, images: TargetImages) -> None:
        """Refuse a threshold that leaves nothing to learn from."""
        highest = 0.0
        for view in images.sample(SEARCHED_IMAGES):
            [found] = self.detections(Step(model, view), 'teacher')
            highest = float(torch.cat([found.scores, torch.tensor([highest])]).max())
            if highest > self.score_thr:
                return
        raise InputError(
            f'the threshold {self.score_thr} leaves no pseudo-labels: the highest score in '
            f'{min(len(images), SEARCHED_IMAGES)} images is {highest:.3f}. '
            'Lower model.labeler.score_thr'
        )

    def forward(self, step: Step, net: str) -> InstanceList:
        return above(self.score_thr, self.detections(step, net))

    def detections(self, step: Step, net: str) -> InstanceList:
        """What the threshold is applied to."""
        return step.run(net).predict()
