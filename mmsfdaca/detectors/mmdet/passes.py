"""An MMDetection model on a view. The trunk runs once and serves every call that follows."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.models import TridentResNet
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox2roi
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmsfdaca.detectors.base import Ability, Features, Pass, RoIs
from mmsfdaca.detectors.mmdet.fast import QuickHeads
from mmsfdaca.detectors.mmdet.heads import StockHeads
from mmsfdaca.detectors.mmdet.vgg import VGG16
from mmsfdaca.detectors.modes import batch_norms, evaluating
from mmsfdaca.detectors.precision import computing_in

GREY = 114


class MMDetPass(Pass):
    """`dtype` is the precision of the trunk, and of the layers inside `QuickHeads`."""

    @cached_property
    def features(self) -> Features:
        with torch.set_grad_enabled(self.learns):
            return self._run_trunk()

    def run_layers(self) -> None:
        features, head = self.features, getattr(self.detector.network, 'bbox_head', None)
        if head and batch_norms(head):
            head(features)  # RTMDet's and YOLOX's heads have BatchNorm too

    def early_features(self) -> Tensor:
        """VGG16's third block, or another trunk's finest map."""
        if not isinstance(backbone := self.detector.backbone, VGG16):
            return self.features[0]
        pools = [layer for layer in backbone.features if isinstance(layer, nn.MaxPool2d)]
        with _inputs_of(pools[2]) as seen:
            _ = self.features
        return seen[0].float()

    def proposals(self) -> list[Tensor]:
        self.detector.require(Ability.ROIS, 'Pass.proposals')
        with self._inferring() as heads:
            return heads.proposals()

    def rpn_loss(self, labels: Sequence[InstanceData]) -> dict:
        self.detector.require(Ability.ROIS, 'Pass.rpn_loss')
        with self._in_fp32():
            return self._heads.rpn_loss(self._by_image(labels))

    def rois(self, boxes: Sequence[Tensor]) -> RoIs:
        self.detector.require(Ability.ROIS, 'Pass.rois')
        classifier = self.detector.roi_head.bbox_head.fc_cls
        with torch.set_grad_enabled(self.learns), self._in_fp32(), _inputs_of(classifier) as seen:
            logits, deltas = self._heads.classify(boxes)
        return RoIs(seen[0].float(), logits, deltas)

    def dropout_rois(self, rate: float, passes: int) -> tuple[Tensor, Tensor]:
        self.detector.require(Ability.ROI_DROPOUT, 'Pass.dropout_rois')
        roi_head = self.detector.roi_head
        head, extractor = roi_head.bbox_head, roi_head.bbox_roi_extractor
        pooled = extractor(self.features[: extractor.num_inputs], bbox2roi(self.proposals()))
        with ExitStack() as stack:
            for layer in head.shared_fcs:
                drop = layer.register_forward_hook(lambda _, __, output: F.dropout(output, rate))
                stack.enter_context(drop)
            logits, deltas = zip(*(head(pooled) for _ in range(passes)))
        return torch.stack(logits), torch.stack(deltas)

    def _detect(self) -> InstanceList:
        with self._inferring() as heads:
            return heads.detect()

    def _loss(self, labels: dict[int, InstanceData]) -> dict:
        with self._in_fp32():
            losses = self._heads.loss(labels)
        # DDQ's loss lends these layers to its decoder, which would save them under a second name.
        if hasattr(decoder := getattr(self.detector.network, 'decoder', None), 'aux_reg_branches'):
            delattr(decoder, 'aux_reg_branches')
        return losses

    @cached_property
    def _batch(self) -> dict:
        """The normalised and padded `inputs`, and `data_samples` in the view's own pixels."""
        padding = (self.detector.pad_value, self.detector.least_side)
        images = [_padded(image, *padding) for image in self.view.images]
        unchanged = dict(scale_factor=(1.0, 1.0), border=np.zeros(4), **self.detector.prompt)
        samples = [
            DetDataSample(metainfo=dict(unchanged, img_shape=shape, ori_shape=shape))
            for shape in (tuple(image.shape[1:]) for image in self.view.images)
        ]
        return self.detector.data_preprocessor(dict(inputs=images, data_samples=samples), False)

    @cached_property
    def _heads(self) -> QuickHeads | StockHeads:
        with torch.set_grad_enabled(self.learns):
            return self._heads_on(self.features)

    @cached_property
    def _eval_heads(self) -> QuickHeads | StockHeads:
        if not _trunk_depends_on_mode(self.detector.network):
            return self._heads
        with torch.no_grad(), evaluating(self.detector):
            return self._heads_on(self._run_trunk())

    def _run_trunk(self) -> Features:
        inputs = self._batch['inputs']
        with computing_in(self.dtype, inputs.device):
            return tuple(level.float() for level in self.detector.network.extract_feat(inputs))

    def _heads_on(self, features: Features) -> QuickHeads | StockHeads:
        metas = [sample.metainfo for sample in self._batch['data_samples']]
        if self.detector.quick:
            return QuickHeads(self.detector.network, features, metas, self.dtype)
        return StockHeads(self.detector.network, features, metas, self._batch['inputs'])

    @contextmanager
    def _inferring(self) -> Iterator[QuickHeads | StockHeads]:
        heads = self._eval_heads
        # With gradients on, the heads may reuse the weights that were cast for a loss.
        with torch.set_grad_enabled(self.learns), evaluating(self.detector), self._in_fp32():
            yield heads

    def _in_fp32(self) -> torch.autocast:
        return computing_in(torch.float32, self._batch['inputs'].device)


@contextmanager
def _inputs_of(layer: nn.Module) -> Iterator[list[Tensor]]:
    seen: list[Tensor] = []
    with layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        yield seen


def _padded(image: Tensor, value: int | None, least_side: int) -> Tensor:
    multiple = 1 if value is None else 32
    below, right = (max(-side % multiple, least_side - side) for side in image.shape[1:])
    grey = GREY if value is None else value
    return F.pad(image, (0, right, 0, below), value=grey) if below or right else image


def _trunk_depends_on_mode(network: nn.Module) -> bool:
    """Whether the backbone or neck, as they stand, would give other features in eval mode."""
    parts = [getattr(network, name, None) for name in ('backbone', 'neck')]
    return any(
        module.training and (isinstance(module, _BatchNorm | TridentResNet) or _drops(module))
        for part in parts
        if part is not None
        for module in part.modules()
    )


def _drops(module: nn.Module) -> bool:
    rate = getattr(module, 'p', getattr(module, 'drop_prob', 1))
    return 'Drop' in type(module).__name__ and rate > 0
