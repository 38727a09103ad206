"""Running a network on a view: the only code that calls a detector during adaptation."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from mmdet.models import BaseDetector, StandardRoIHead
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox2roi
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor

from mmsfdaca.models.modes import evaluating, standing_in, trunk_depends_on_mode
from mmsfdaca.models.views import View

Features = tuple[Tensor, ...]


def has_roi_head(detector: BaseDetector) -> bool:
    """Whether `Pass.proposals` and `Pass.rois` work: one box head behind an RPN."""
    return type(getattr(detector, 'roi_head', None)) is StandardRoIHead and detector.with_rpn


@dataclass
class RoIs:
    """What the RoI head makes of some boxes, one row a box, the images' rows end to end."""

    features: Tensor  # the classifier's input
    logits: Tensor  # background last
    deltas: Tensor


class Pass:
    """One network on one view. The trunk runs once and serves every call that follows.

    Args:
        learns: Whether gradients flow to the detector.
        trunk_dtype: The trunk's precision. Heads stay in fp32, since half cannot hold a box.
        pad_value: For detectors whose pipeline pads: the grey that fills up to a multiple of 32.
    """

    def __init__(
        self,
        detector: BaseDetector,
        view: View,
        learns: bool = False,
        trunk_dtype: torch.dtype = torch.float32,
        pad_value: int | None = None,
    ) -> None:
        self.detector = detector
        self.view = view
        self.learns = learns and torch.is_grad_enabled()
        self.trunk_dtype = trunk_dtype
        images = [_padded(image, pad_value) for image in view.images]
        batch = detector.data_preprocessor(dict(inputs=images, data_samples=view.samples()), False)
        self.inputs: Tensor = batch['inputs']
        self._metas = [sample.metainfo for sample in batch['data_samples']]

    @cached_property
    def features(self) -> Features:
        """The trunk's output in the detector's present mode."""
        with torch.set_grad_enabled(self.learns):
            return self._run_trunk()

    def predict(self) -> InstanceList:
        """Detections in the view's pixels, on the host: eval mode, no gradient."""
        return self._detections

    def loss(self, labels: Sequence[InstanceData | None]) -> dict:
        """The detector's own losses. An image whose labels are None is left out."""
        kept = [index for index, instances in enumerate(labels) if instances is not None]
        samples = self._samples()
        for sample, instances in zip(samples, labels, strict=True):
            if instances is not None:
                sample.gt_instances = self._targets(instances[~instances.ignored])
                sample.ignored_instances = self._targets(instances[instances.ignored])
        features, inputs = self.features, self.inputs
        if len(kept) < len(samples):
            features, inputs = tuple(level[kept] for level in features), inputs[kept]
        with self._heads_on(features):
            return self.detector.loss(inputs, [samples[index] for index in kept])

    def proposals(self) -> list[Tensor]:
        """The RPN's boxes at test time, best first, on the device."""
        return self._proposals

    def rois(self, boxes: Sequence[Tensor]) -> RoIs:
        """Run the RoI head on the given boxes of each image."""
        head, seen = self.detector.roi_head, []
        features = self.features
        with (
            torch.set_grad_enabled(self.learns),
            self._heads_on(features),
            head.bbox_head.fc_cls.register_forward_pre_hook(lambda _, args: seen.append(args[0])),
        ):
            outputs = head._bbox_forward(features, bbox2roi(boxes).to(self.inputs.device))
        return RoIs(seen[0], outputs['cls_score'], outputs['bbox_pred'])

    @cached_property
    def _eval_features(self) -> Features:
        if not trunk_depends_on_mode(self.detector):
            return tuple(level.detach() for level in self.features)
        with torch.no_grad(), evaluating(self.detector):
            return self._run_trunk()

    @cached_property
    def _proposals(self) -> list[Tensor]:
        with self._inferring() as features:
            found = self.detector.rpn_head.predict(features, self._samples(), rescale=False)
        return [instances.bboxes for instances in found]

    @cached_property
    def _detections(self) -> InstanceList:
        samples = self._samples()
        if has_roi_head(self.detector):
            for sample, boxes in zip(samples, self.proposals(), strict=True):
                sample.proposals = InstanceData(bboxes=boxes)
        with self._inferring():
            samples = self.detector.predict(self.inputs, samples, rescale=False)
        return [_on_host(sample.pred_instances) for sample in samples]

    def _run_trunk(self) -> Features:
        lowered = self.trunk_dtype != torch.float32
        with torch.autocast(self.inputs.device.type, self.trunk_dtype, enabled=lowered):
            return tuple(level.float() for level in self.detector.extract_feat(self.inputs))

    @contextmanager
    def _inferring(self) -> Iterator[Features]:
        features = self._eval_features
        with torch.no_grad(), evaluating(self.detector), self._heads_on(features):
            yield features

    @contextmanager
    def _heads_on(self, features: Features) -> Iterator[None]:
        """Make the detector's stock methods start from `features` and deal in boxes alone."""
        with ExitStack() as stack:
            stack.enter_context(torch.autocast(self.inputs.device.type, enabled=False))
            stack.enter_context(standing_in(self.detector, extract_feat=lambda _: features))
            if hasattr(self.detector, 'roi_head'):
                stack.enter_context(standing_in(self.detector.roi_head, mask_head=None))
            yield

    def _samples(self) -> list[DetDataSample]:
        return [DetDataSample(metainfo=meta) for meta in self._metas]

    def _targets(self, instances: InstanceData) -> InstanceData:
        targets = InstanceData(bboxes=instances.bboxes, labels=instances.labels)
        return targets.to(self.inputs.device, non_blocking=True)


def _padded(image: Tensor, value: int | None) -> Tensor:
    if value is None:
        return image
    return F.pad(image, (0, -image.shape[2] % 32, 0, -image.shape[1] % 32), value=value)


def _on_host(found: InstanceData) -> InstanceData:
    # One copy, and so one wait for the device, however many fields there are.
    table = torch.column_stack([found.bboxes, found.scores, found.labels]).float().cpu()
    return InstanceData(
        bboxes=table[:, :4],
        scores=table[:, 4],
        labels=table[:, 5].long(),
        ignored=torch.zeros(len(table), dtype=torch.bool),
    )
