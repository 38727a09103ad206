"""`QuickHeads` behind a detector's own `predict`, for prediction, testing and validation."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from mmdet.models import FasterRCNN
from mmdet.structures import SampleList
from torch import Tensor, nn

from mmsfdaca.models.fast.heads import QuickHeads
from mmsfdaca.models.fast.recognition import is_recognised
from mmsfdaca.models.heads import as_instances
from mmsfdaca.models.modes import standing_in


@contextmanager
def predicting_quickly(model: nn.Module) -> Iterator[None]:
    """Applies to each recognised detector in `model` that predicts boxes alone. It stays fp32."""
    with ExitStack() as stack:
        for part in model.modules():
            if _predicts_usual_boxes(part):
                stack.enter_context(standing_in(part, predict=partial(_predict, part)))
        yield


def _predicts_usual_boxes(part: Any) -> bool:
    return type(part) is FasterRCNN and is_recognised(part) and not part.roi_head.with_mask


def _predict(
    detector: FasterRCNN, inputs: Tensor, samples: SampleList, rescale: bool = True
) -> SampleList:
    if 'proposals' in samples[0]:
        return FasterRCNN.predict(detector, inputs, samples, rescale)
    features = [level.float() for level in detector.extract_feat(inputs)]
    heads = QuickHeads(detector, features, [sample.metainfo for sample in samples], torch.float32)
    for sample, table in zip(samples, heads.detect(), strict=True):
        if rescale:
            table[:, :4] /= np.tile(sample.scale_factor, 2)
        sample.pred_instances = as_instances(table)
    return samples
