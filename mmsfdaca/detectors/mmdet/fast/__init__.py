"""Quicker ways to the stock results. `MMSFDACA_FAST=0` in the environment turns them all off."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

import torch
from mmdet.models import BaseDetector, FasterRCNN
from mmdet.structures import SampleList
from torch import Tensor

from mmsfdaca.detectors.mmdet.fast.heads import QuickHeads
from mmsfdaca.detectors.mmdet.fast.layout import to_channels_last
from mmsfdaca.detectors.mmdet.fast.recognition import is_recognised
from mmsfdaca.detectors.modes import standing_in


def enabled() -> bool:
    return os.environ.get('MMSFDACA_FAST') != '0'


def in_channels_last(network: BaseDetector) -> BaseDetector:
    return to_channels_last(network) if enabled() else network


def has_quick_heads(network: BaseDetector) -> bool:
    return enabled() and is_recognised(network)


def predict(
    network: FasterRCNN, inputs: Tensor, samples: SampleList, rescale: bool = True
) -> SampleList:
    """`FasterRCNN.predict` through `QuickHeads`, in fp32."""
    if 'proposals' in samples[0] or network.roi_head.with_mask:
        return FasterRCNN.predict(network, inputs, samples, rescale)
    features = [level.float() for level in network.extract_feat(inputs)]
    heads = QuickHeads(network, features, [sample.metainfo for sample in samples], torch.float32)
    for sample, found in zip(samples, heads.detect(), strict=True):
        if rescale:
            found.bboxes /= found.bboxes.new_tensor(sample.scale_factor).repeat(2)
        sample.pred_instances = found
    return samples


@contextmanager
def predicting_quickly(network: BaseDetector) -> Iterator[None]:
    """For a plain detector under a runner's own validation or test loop."""
    quick = type(network) is FasterRCNN and has_quick_heads(network)
    with standing_in(network, predict=partial(predict, network)) if quick else nullcontext():
        yield
