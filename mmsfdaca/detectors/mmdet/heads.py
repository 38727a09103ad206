"""Any detector's heads on features that are already computed, through its stock methods."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import torch
from mmdet.models import BaseDetector, StandardRoIHead
from mmdet.models.task_modules import DeltaXYWHBBoxCoder
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox2roi
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor

from mmsfdaca.detectors.base import Features
from mmsfdaca.detectors.mmdet.masks import loss_on_boxes, with_boxes, without_masks
from mmsfdaca.detectors.modes import standing_in


def has_roi_head(detector: BaseDetector) -> bool:
    """Whether `Pass.proposals` and `Pass.rois` work: one head of box deltas behind an RPN."""
    return (
        type(getattr(detector, 'roi_head', None)) is StandardRoIHead
        and detector.with_rpn
        and isinstance(detector.roi_head.bbox_head.bbox_coder, DeltaXYWHBBoxCoder)
    )


@dataclass(eq=False)
class StockHeads:
    """The general path. It stays in fp32, since half precision cannot hold a box."""

    detector: BaseDetector
    features: Features
    metas: list[dict]
    inputs: Tensor

    def proposals(self) -> list[Tensor]:
        return self._proposals

    @cached_property
    @torch.no_grad()
    def _proposals(self) -> list[Tensor]:
        found = self.detector.rpn_head.predict(self.features, self._samples(), rescale=False)
        return [instances.bboxes for instances in found]

    @torch.no_grad()
    def detect(self) -> InstanceList:
        samples = self._samples()
        if has_roi_head(self.detector):
            for sample, boxes in zip(samples, self.proposals(), strict=True):
                sample.proposals = InstanceData(bboxes=boxes)
        with self._starting_from(tuple(level.detach() for level in self.features)):
            samples = self.detector.predict(self.inputs, samples, rescale=False)
        found = [sample.pred_instances for sample in with_boxes(self.detector, samples)]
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
            # TridentNet's maps hold the batch once for each branch.
            branches = (level.unflatten(0, (-1, len(samples))) for level in features)
            features, inputs = tuple(own[:, kept].flatten(0, 1) for own in branches), inputs[kept]
        with self._starting_from(features):
            return loss_on_boxes(self.detector, inputs, [samples[image] for image in kept])

    def rpn_loss(self, labels: dict[int, InstanceData]) -> dict:
        with standing_in(self.detector.roi_head, loss=lambda *_: {}):
            return self.loss(labels)

    @contextmanager
    def _starting_from(self, features: Features) -> Iterator[None]:
        """Make the detector's stock methods start from `features` and deal in boxes alone."""
        with (
            standing_in(self.detector, extract_feat=lambda _: features),
            without_masks(self.detector, self.inputs.new_zeros(())),
        ):
            yield

    def _samples(self) -> list[DetDataSample]:
        return [DetDataSample(metainfo=meta) for meta in self.metas]

    def _targets(self, instances: InstanceData) -> InstanceData:
        targets = InstanceData(bboxes=instances.bboxes, labels=instances.labels)
        return targets.to(self.inputs.device, non_blocking=True)
