"""An RoI head's loss on boxes that are objects only as far as their scores say."""

import torch
import torch.nn.functional as F
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import box_iou

from mmsfdaca.detectors import Ability, Detector, Pass
from mmsfdaca.models.terms.proposals import mean_cross_entropy
from mmsfdaca.transforms.geometry import has_area

PROPOSALS = 512
PROPOSED_SCORE = 0.1  # from which a label is a proposal too
LIFT = 0.7  # a power of the fused score, which understates an object that only some views show
BOX_WEIGHT = 2


def takes_soft_labels(detector: Detector) -> bool:
    """Whether it has one RoI head, with a softmax over the classes and the background."""
    return Ability.ROIS in detector.abilities and detector.box_head().softmax


def soft_roi_loss(student: Pass, labels: InstanceList) -> Tensor:
    """Cross-entropy and L1 at the student's own proposals."""
    head, boxes = student.detector.box_head(), []
    for proposed, own in zip(student.proposals(), labels, strict=True):
        both = torch.cat([proposed[:PROPOSALS].cpu(), own.bboxes[own.scores > PROPOSED_SCORE]])
        boxes.append(both[has_area(both.numpy())])
    rois = student.rois(boxes)
    taught = InstanceData.cat(
        [soft_targets(*pair, head.num_classes) for pair in zip(boxes, labels)]
    )
    taught.deltas = head.encode(torch.cat(boxes), taught.bboxes)
    taught = taught.to(rois.logits.device, non_blocking=True)
    errors = (deltas_for(rois.deltas, taught.labels) - taught.deltas).abs().sum(dim=1)
    box_loss = (taught.weights * errors).sum() / max(1, len(errors))
    return mean_cross_entropy(rois.logits, taught.probabilities) + BOX_WEIGHT * box_loss


def soft_targets(boxes: Tensor, labels: InstanceData, classes: int) -> InstanceData:
    """Each box's class `probabilities`, and the label that it should move to, with a weight."""
    # The first column stands for no label: the box stays where it is, with a weight of 0.
    ious = F.pad(box_iou(boxes, labels.bboxes), (1, 0))
    names = F.pad(labels.labels, (1, 0))
    votes = (ious >= 0.5) * F.pad(labels.scores, (1, 0)) ** LIFT
    objects = torch.zeros(len(boxes), classes).scatter_reduce(
        1, names.expand_as(votes), votes, 'amax'
    )
    total = objects.sum(dim=1, keepdim=True)
    best = (votes * ious).argmax(dim=1, keepdim=True)
    return InstanceData(
        probabilities=torch.cat([objects / total.clamp(min=1), (1 - total).clamp(min=0)], dim=1),
        bboxes=F.pad(labels.bboxes, (0, 0, 1, 0))[best[:, 0]].where(best > 0, boxes),
        labels=names[best[:, 0]],
        weights=votes.gather(1, best)[:, 0],
    )


def deltas_for(deltas: Tensor, classes: Tensor) -> Tensor:
    """Each row's four deltas: its class's own, unless the head has one set for all classes."""
    if deltas.shape[1] == 4:
        return deltas
    return deltas.unflatten(1, (-1, 4))[torch.arange(len(deltas), device=deltas.device), classes]
