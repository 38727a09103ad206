"""Running a network on a view: the only way that a detector is called during adaptation."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.models import BaseDetector
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor

from mmsfdaca.models.fast.heads import QuickHeads
from mmsfdaca.models.fast.inputs import preprocess
from mmsfdaca.models.fast.precision import computing_in
from mmsfdaca.models.fast.recognition import is_recognised
from mmsfdaca.models.fast.stem import SharedStem
from mmsfdaca.models.heads import Features, StockHeads, as_instances, has_roi_head
from mmsfdaca.models.modes import evaluating, trunk_depends_on_mode
from mmsfdaca.models.views import View

__all__ = ['Features', 'Pass', 'RoIs', 'has_roi_head']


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
        trunk_dtype: The precision of the trunk, and of a recognised detector's head layers.
            Boxes, losses and all that is returned are fp32.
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
        self.pad_value = pad_value
        self.stem: SharedStem | None = None

    def join(self, other: 'Pass') -> None:
        """Share the input and the frozen stem with the other network's pass on this view."""
        self._batch, self.stem = other._batch, other.stem

    @cached_property
    def inputs(self) -> Tensor:
        """The normalised and padded batch."""
        return self._batch[0]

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
        images = zip(range(len(self.view)), labels, strict=True)
        with self._in_fp32():
            return self._heads.loss({image: own for image, own in images if own is not None})

    def rpn_loss(self, labels: Sequence[InstanceData]) -> dict:
        """The RPN's share of `loss`, without running the RoI head."""
        with self._in_fp32():
            return self._heads.rpn_loss(dict(enumerate(labels)))

    def proposals(self) -> list[Tensor]:
        """The RPN's boxes at test time, best first, on the device."""
        with self._inferring() as heads:
            return heads.proposals()

    def rois(self, boxes: Sequence[Tensor]) -> RoIs:
        """Run the RoI head on the given boxes of each image."""
        classifier, seen = self.detector.roi_head.bbox_head.fc_cls, []
        with (
            torch.set_grad_enabled(self.learns),
            self._in_fp32(),
            classifier.register_forward_pre_hook(lambda _, args: seen.append(args[0])),
        ):
            logits, deltas = self._heads.classify(boxes)
        return RoIs(seen[0].float(), logits, deltas)

    @cached_property
    def _batch(self) -> tuple[Tensor, list[dict]]:
        images = [_padded(image, self.pad_value) for image in self.view.images]
        return preprocess(self.detector.data_preprocessor, images, self.view.samples())

    @cached_property
    def _heads(self) -> QuickHeads | StockHeads:
        with torch.set_grad_enabled(self.learns):
            return self._heads_on(self.features)

    @cached_property
    def _eval_heads(self) -> QuickHeads | StockHeads:
        if not trunk_depends_on_mode(self.detector):
            return self._heads
        with torch.no_grad(), evaluating(self.detector):
            return self._heads_on(self._run_trunk())

    @cached_property
    def _detections(self) -> InstanceList:
        with self._inferring() as heads:
            return [
                as_instances(table, ignored=torch.from_numpy(np.zeros(len(table), bool)))
                for table in heads.detect()
            ]

    def _run_trunk(self) -> Features:
        inputs = self.inputs
        with (
            computing_in(self.trunk_dtype, inputs.device),
            self.stem.serving(self.detector, inputs) if self.stem else nullcontext(),
        ):
            return tuple(level.float() for level in self.detector.extract_feat(inputs))

    def _heads_on(self, features: Features) -> QuickHeads | StockHeads:
        if is_recognised(self.detector):
            return QuickHeads(self.detector, features, self._batch[1], self.trunk_dtype)
        return StockHeads(self.detector, features, self._batch[1], self.inputs)

    @contextmanager
    def _inferring(self) -> Iterator[QuickHeads | StockHeads]:
        heads = self._eval_heads
        # With gradients on, the heads may reuse the weights that were cast for a loss.
        with torch.set_grad_enabled(self.learns), evaluating(self.detector), self._in_fp32():
            yield heads

    def _in_fp32(self) -> torch.autocast:
        return computing_in(torch.float32, self.inputs.device)


def _padded(image: Tensor, value: int | None) -> Tensor:
    if value is None:
        return image
    return F.pad(image, (0, -image.shape[2] % 32, 0, -image.shape[1] % 32), value=value)
