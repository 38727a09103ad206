"""Any detector's heads on features that are already computed, through its stock methods."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
from mmdet.models import BaseDetector, StandardRoIHead
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox2roi
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor

from mmsfdaca.detectors.base import Features
from mmsfdaca.detectors.modes import standing_in


def has_roi_head(detector: BaseDetector) -> bool:
    """Whether `Pass.proposals` and `Pass.rois` work: one box head behind an RPN."""
    return type(getattr(detector, 'roi_head', None)) is StandardRoIHead and detector.with_rpn


class StockHeads:
    """The general path. It stays in fp32, since half precision cannot hold a box."""

    def __init__(
        self, detector: BaseDetector, features: Features, metas: list[dict], inputs: Tensor
    ) -> None:
        self.detector = detector
        self.features = features
        self.metas = metas
        self.inputs = inputs
        self._proposals: list[Tensor] = []

    @torch.no_grad()
    def proposals(self) -> list[Tensor]:
        if not self._proposals:
            found = self.detector.rpn_head.predict(self.features, self._samples(), rescale=False)
            self._proposals = [instances.bboxes for instances in found]
        return self._proposals

    @torch.no_grad()
    def detect(self) -> InstanceList:
        samples = self._samples()
        if has_roi_head(self.detector):
            for sample, boxes in zip(samples, self.proposals(), strict=True):
                sample.proposals = InstanceData(bboxes=boxes)
        with self._starting_from(tuple(level.detach() for level in self.features)):
            samples = self.detector.predict(self.inputs, samples, rescale=False)
        found = [sample.pred_instances for sample in samples]
        # One copy, and so one wait for the device, however many fields there are.
        tables = [torch.column_stack([f.bboxes, f.scores, f.labels]).float().cpu() for f in found]
        return [
            InstanceData(bboxes=t[:, :4], scores=t[:, 4], labels=t[:, 5].long()) for t in tables
        ]

    def classify(self, boxes: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """The RoI head's logits and deltas for the given boxes of each image."""
        rois = bbox2roi(boxes).to(self.inputs.device)
        outputs = self.detector.roi_head._bbox_forward(self.features, rois)
        return outputs['cls_score'], outputs['bbox_pred']

    def loss(self, labels: dict[int, InstanceData]) -> dict:
        """The losses on the images that `labels` names by their place in the batch."""
        samples, kept = self._samples(), list(labels)
        for image, instances in labels.items():
            samples[image].gt_instances = self._targets(instances[~instances.ignored])
            samples[image].ignored_instances = self._targets(instances[instances.ignored])
        features, inputs = self.features, self.inputs
        if len(kept) < len(samples):
            features, inputs = tuple(level[kept] for level in features), inputs[kept]
        with self._starting_from(features):
            return self.detector.loss(inputs, [samples[image] for image in kept])

    def rpn_loss(self, labels: dict[int, InstanceData]) -> dict:
        with standing_in(self.detector.roi_head, loss=lambda *_: {}):
            return self.loss(labels)

    @contextmanager
    def _starting_from(self, features: Features) -> Iterator[None]:
        """Make the detector's stock methods start from `features` and deal in boxes alone."""
        with ExitStack() as stack:
            stack.enter_context(standing_in(self.detector, extract_feat=lambda _: features))
            if hasattr(self.detector, 'roi_head'):
                stack.enter_context(standing_in(self.detector.roi_head, mask_head=None))
            yield

    def _samples(self) -> list[DetDataSample]:
        return [DetDataSample(metainfo=meta) for meta in self.metas]

    def _targets(self, instances: InstanceData) -> InstanceData:
        targets = InstanceData(bboxes=instances.bboxes, labels=instances.labels)
        return targets.to(self.inputs.device, non_blocking=True)
