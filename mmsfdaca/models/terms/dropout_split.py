"""ASFOD's split of the target images, by how much dropout changes their detections."""

from contextlib import ExitStack

import torch
import torch.nn.functional as F
from mmdet.structures.bbox import bbox2roi
from torch import Tensor

from mmsfdaca.models.passes import Pass

DROPOUT = 0.5


def detection_variance(probabilities: Tensor, deltas: Tensor) -> Tensor:
    """Of (passes, proposals, values): the sum over proposals of class variance x box variance."""
    classes, boxes = (x.var(dim=0, correction=0).sum(dim=1) for x in (probabilities, deltas))
    return classes @ boxes


@torch.no_grad()
def dropout_variance(network: Pass, passes: int) -> Tensor:
    """One image's `detection_variance`, with dropout after each shared layer of the box head."""
    head = network.detector.roi_head
    extractor = head.bbox_roi_extractor
    pooled = extractor(network.features[: extractor.num_inputs], bbox2roi(network.proposals()))
    with ExitStack() as stack:
        for layer in head.bbox_head.shared_fcs:
            stack.enter_context(layer.register_forward_hook(_drop_output))
        logits, deltas = zip(*(head.bbox_head(pooled) for _ in range(passes)))
    return detection_variance(torch.stack(logits).softmax(dim=2), torch.stack(deltas))


def split(indices: Tensor, variances: Tensor, similar_share: float) -> tuple[list[int], list[int]]:
    """The images with the highest variance, taken to resemble the source, and the rest."""
    order = indices[variances.cpu().argsort(descending=True, stable=True)].tolist()
    count = min(max(1, round(similar_share * len(order))), len(order) - 1)
    return order[:count], order[count:]


def _drop_output(_layer: object, _inputs: object, output: Tensor) -> Tensor:
    return F.dropout(output, DROPOUT)
