"""Pseudo-labels that are made once."""

import hashlib

from mmdet.registry import MODELS
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor

from mmsfdaca.detectors import View
from mmsfdaca.models.labelers import ScoreThreshold
from mmsfdaca.models.source_free import SourceFreeDetector
from mmsfdaca.models.step import Step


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
