"""One look at an image: the teacher, through a lens, at some scale and perhaps mirrored."""

from contextlib import ExitStack
from typing import NamedTuple

import torch
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torchvision.transforms.v2 import functional as TF

from mmsfdaca.models.modes import batch_norms, standing_in
from mmsfdaca.models.source_free import SourceFreeDetector
from mmsfdaca.models.views import View
from mmsfdaca.transforms.geometry import mirror_boxes
from mmsfdaca.transforms.scene import with_fields
from mmsfdaca.transforms.tones import TONES

Statistics = list[tuple[Tensor, Tensor]]  # each BatchNorm layer's mean and variance


class Lens(NamedTuple):
    """A way to bring a target image nearer to what the detector knows."""

    tone: str  # a key of TONES
    target_share: float  # of the BatchNorm statistics; the rest are the source's


def statistics_of(detector: nn.Module) -> Statistics:
    layers = batch_norms(detector)
    return [(layer.running_mean.clone(), layer.running_var.clone()) for layer in layers]


def mixed(source: Statistics, target: Statistics, share: float) -> Statistics:
    """Means and standard deviations `share` of the way from the source's to the target's."""
    if share == 0:
        return source
    return [
        (mean.lerp(new_mean, share), variance.sqrt().lerp(new_variance.sqrt(), share).square())
        for (mean, variance), (new_mean, new_variance) in zip(source, target, strict=True)
    ]


def deltas_for(deltas: Tensor, classes: Tensor) -> Tensor:
    """Each row's four deltas: its class's own, unless the head has one set for all classes."""
    if deltas.shape[1] == 4:
        return deltas
    return deltas.unflatten(1, (-1, 4))[torch.arange(len(deltas), device=deltas.device), classes]


class Look:
    """Boxes go in and come out on the host, in the pixels of the image as it was given."""

    def __init__(
        self,
        model: SourceFreeDetector,
        image: Tensor,
        tone: str,
        statistics: Statistics,
        scale: float = 1.0,
        mirrored: bool = False,
    ) -> None:
        height, width = (max(1, round(side * scale)) for side in image.shape[1:])
        shown = TF.resize(TONES[tone](image), [height, width])
        self._factors = torch.tensor([width / image.shape[2], height / image.shape[1]] * 2)
        self._mirror_width = width if mirrored else None
        self._teacher = model.run('teacher', View([shown.flip(-1) if mirrored else shown], [{}]))
        with ExitStack() as stack:
            for layer, (mean, variance) in zip(batch_norms(model.teacher), statistics, strict=True):
                chosen = dict(
                    running_mean=mean.to(image.device), running_var=variance.to(image.device)
                )
                stack.enter_context(standing_in(layer, **chosen))
            [found] = self._teacher.predict()
        found = found[found.bboxes.isfinite().all(dim=1)]
        self.detections: InstanceData = with_fields(found, bboxes=self._out(found.bboxes))

    def proposals(self) -> Tensor:
        return self._out(self._teacher.proposals()[0].cpu())

    def judge(self, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """The RoI head's class probabilities for these boxes, and the boxes as it corrects them."""
        shown = self._mirror(boxes * self._factors)
        rois = self._teacher.rois([shown])
        probabilities = rois.logits.softmax(dim=1).cpu()
        deltas = deltas_for(rois.deltas.cpu(), probabilities[:, :-1].argmax(dim=1))
        coder = self._teacher.detector.roi_head.bbox_head.bbox_coder
        return probabilities, self._out(coder.decode(shown, deltas))

    def _out(self, boxes: Tensor) -> Tensor:
        return self._mirror(boxes) / self._factors

    def _mirror(self, boxes: Tensor) -> Tensor:
        if self._mirror_width is None:
            return boxes
        return torch.from_numpy(mirror_boxes(boxes.numpy(), self._mirror_width))
