"""The basic labelers: a score threshold, applied at every step or once."""

import hashlib

import torch
from mmdet.registry import MODELS
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor

from mmsfdaca.detectors import View
from mmsfdaca.errors import InputError
from mmsfdaca.models.parts import Labeler
from mmsfdaca.models.run import TargetImages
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


@MODELS.register_module()
class FixedLabels(ScoreThreshold):
    """The teacher labels each image once, when it is first met. No hook may move that teacher."""

    def __init__(self, score_thr: float) -> None:
        super().__init__(score_thr)
        self._found: dict[bytes, InstanceData] = {}

    def detections(self, step: Step, net: str) -> InstanceList:
        batch = zip(step.view.images, step.view.metas, strict=True)
        return [self._detect(step.model, image, meta) for image, meta in batch]

    def _detect(self, model: SourceFreeDetector, image: Tensor, meta: dict) -> InstanceData:
        # Known by its pixels, since a pipeline may flip or rescale an image anew each time.
        key = hashlib.sha256(image.cpu().numpy().tobytes()).digest()
        if key not in self._found:  # alone, so that padding to a batch cannot change it
            [self._found[key]] = model.run('teacher', View([image], [meta])).predict()
        return self._found[key]
