"""One look at an image: the teacher, through a lens, at some scale and perhaps mirrored."""

from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import torch
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.transforms.v2 import functional as TF

from mmsfdaca.detectors import Detector, View
from mmsfdaca.detectors.modes import standing_in
from mmsfdaca.methods.auto.tones import TONES
from mmsfdaca.models import SourceFreeDetector
from mmsfdaca.transforms.geometry import mirror_boxes
from mmsfdaca.transforms.scene import select

Statistics = list[tuple[Tensor, Tensor]]  # each BatchNorm layer's mean and variance


class Lens(NamedTuple):
    """A way to bring a target image nearer to what the detector knows."""

    tone: str  # a key of TONES
    target_share: float  # of the BatchNorm statistics; the rest are the source's


def statistics_of(detector: Detector) -> Statistics:
    layers = detector.norm_layers()
    return [(layer.running_mean.clone(), layer.running_var.clone()) for layer in layers]


def mixed(source: Statistics, target: Statistics, share: float) -> Statistics:
    """Means and standard deviations `share` of the way from the source's to the target's."""
    if share == 0:
        return source
    return [
        (mean.lerp(new_mean, share), variance.sqrt().lerp(new_variance.sqrt(), share).square())
        for (mean, variance), (new_mean, new_variance) in zip(source, target, strict=True)
    ]


def distance(source: Statistics, target: Statistics) -> float:
    """How far a channel's distribution lies from the source's, in deviations, on average."""
    layers = []
    for (mean, variance), (new_mean, new_variance) in zip(source, target, strict=True):
        apart = (mean - new_mean).hypot(variance.sqrt() - new_variance.sqrt())
        layers.append((apart / ((variance + new_variance) / 2 + 1e-5).sqrt()).mean())
    return float(torch.stack(layers).mean())


def look(
    model: SourceFreeDetector,
    image: Tensor,
    tone: str,
    statistics: Statistics,
    scale: float = 1.0,
    mirrored: bool = False,
) -> InstanceData:
    """The teacher's detections, on the host, in the pixels of the image as it was given."""
    height, width = (max(1, round(side * scale)) for side in image.shape[1:])
    shown = TF.resize(TONES[tone](image), [height, width])
    with ExitStack() as stack:
        for layer, (mean, variance) in zip(model.teacher.norm_layers(), statistics, strict=True):
            chosen = dict(running_mean=mean.to(image.device), running_var=variance.to(image.device))
            stack.enter_context(standing_in(layer, **chosen))
        [found] = model.run(
            'teacher', View([shown.flip(-1) if mirrored else shown], [{}])
        ).predict()
    boxes = mirror_boxes(found.bboxes.numpy(), width) if mirrored else found.bboxes.numpy()
    boxes = boxes / np.array([width / image.shape[2], height / image.shape[1]] * 2, np.float32)
    return select(found, np.isfinite(boxes).all(axis=1), bboxes=boxes)
