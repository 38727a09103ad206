"""BatchNorm statistics from the target images."""

from contextlib import ExitStack

import torch
from mmdet.models import SingleStageDetector

from mmsfdaca.models.modes import batch_norms, standing_in
from mmsfdaca.models.source_free import SourceFreeDetector
from mmsfdaca.models.views import TargetImages

BATCH_SIZE = 8  # single images would leave the differences between images out of the variance


@torch.no_grad()
def reestimate_batch_norm(model: SourceFreeDetector, images: TargetImages, count: int) -> None:
    """AdaBN: give both networks the mean statistics of up to `count` target images."""
    if not (layers := batch_norms(model.teacher)):
        return
    for seen, batch in enumerate(images.batches(BATCH_SIZE, count), start=1):
        teacher = model.run('teacher', batch)
        with ExitStack() as stack:
            for layer in layers:
                stack.enter_context(standing_in(layer, training=True, momentum=1 / seen))
            features = teacher.features
            if isinstance(model.teacher, SingleStageDetector):
                model.teacher.bbox_head(features)  # RTMDet's and YOLOX's heads have BatchNorm too
    for taught, learnt in zip(layers, batch_norms(model.student), strict=True):
        for mine, theirs in zip(learnt.buffers(), taught.buffers(), strict=True):
            mine.copy_(theirs)
