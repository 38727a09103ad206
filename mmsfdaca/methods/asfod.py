"""ASFOD (Chu et al., 2023): aligning the target's source-like images with the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from mmdet.registry import MODELS
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torchvision.ops import batched_nms

from mmsfdaca.detectors import Ability, Detector, Pass
from mmsfdaca.errors import InputError
from mmsfdaca.models import SourceFreeDetector, Step, TargetImages, Term
from mmsfdaca.models.labelers import ScoreThreshold
from mmsfdaca.models.terms.adversarial import discriminator
from mmsfdaca.models.terms.context import agree_across_ranks
from mmsfdaca.models.terms.feature_maps import early_map, last_map
from mmsfdaca.models.terms.proposals import require_roi_head
from mmsfdaca.models.terms.self_training import detection_loss, mosaic_loss
from mmsfdaca.transforms import Chain

FOCUS = 3  # the focal loss's exponent
DROPOUT = 0.5


def detection_variance(probabilities: Tensor, deltas: Tensor) -> Tensor:
    """Of (passes, proposals, values): the sum over proposals of class variance x box variance."""
    classes, boxes = (x.var(dim=0, correction=0).sum(dim=1) for x in (probabilities, deltas))
    return classes @ boxes


@torch.no_grad()
def dropout_variance(network: Pass, passes: int) -> Tensor:
    """One image's `detection_variance`, with dropout after each shared layer of the box head."""
    logits, deltas = network.dropout_rois(DROPOUT, passes)
    return detection_variance(logits.softmax(dim=2), deltas)


def split(indices: Tensor, variances: Tensor, similar_share: float) -> tuple[list[int], list[int]]:
    """The images with the highest variance, taken to resemble the source, and the rest."""
    order = indices[variances.cpu().argsort(descending=True, stable=True)].tolist()
    count = min(max(1, round(similar_share * len(order))), len(order) - 1)
    return order[:count], order[count:]


def domain_loss(local: Tensor, overall: Tensor, domain: int) -> Tensor:
    """Half of (the squared error of a map of logits + the focal loss of two logits an image)."""
    log_right = overall.log_softmax(dim=1)[:, domain]
    focal = -((1 - log_right.exp()) ** FOCUS) * log_right
    return ((local.sigmoid() - domain).square().mean() + focal.mean()) / 2


@MODELS.register_module()
class SparseLabels(ScoreThreshold):
    """`ScoreThreshold`, then NMS at `nms_iou`, then the best `per_class` boxes of each class."""

    def __init__(self, score_thr: float, nms_iou: float = 0.3, per_class: int = 10) -> None:
        super().__init__(score_thr)
        self.nms_iou = nms_iou
        self.per_class = per_class

    def forward(self, step: Step, net: str) -> InstanceList:
        return [self.thinned(found) for found in super().forward(step, net)]

    def thinned(self, found: InstanceData) -> InstanceData:
        found = found[batched_nms(found.bboxes, found.scores, found.labels, self.nms_iou)]
        rank = (found.labels[:, None] == found.labels).tril().sum(dim=1)  # NMS sorts by score
        return found[rank <= self.per_class]


@MODELS.register_module()
@dataclass(eq=False)
class SplitAlignment(Term):
    """Self-training on the source-like images, whose features must pass for those of the others."""

    transforms: Sequence[dict] = ()  # the student's view of a source-like image
    weight: float = 1.0  # of the adversarial losses
    similar_share: float = 0.2  # the share of the images that counts as source-like
    passes: int = 20  # the dropout passes over each image
    mosaic_from: float = 0.6  # after this share of the run, it trains on mosaics of all the images

    def setup(self, detector: Detector) -> None:
        require_roi_head(detector, 'ASFOD')
        detector.require(Ability.ROI_DROPOUT, 'ASFOD')
        self.augment = Chain(self.transforms)
        self.halves: Sequence[list[int]] = ([], [])  # similar, dissimilar
        head = detector.box_head()
        self.local_critic = discriminator(
            *(nn.Conv2d(head.early_channels, 256, 1), nn.ReLU()),
            *(nn.Conv2d(256, 128, 1), nn.ReLU()),
            nn.Conv2d(128, 1, 1),
        )
        self.global_critic = discriminator(
            *(_halving(head.channels, 512), _halving(512, 128), _halving(128, 128)),
            *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 2)),
        )

    def prepare(self, model: SourceFreeDetector, images: TargetImages) -> None:
        if len(images) < 2:
            raise InputError('ASFOD splits the images in two, so it needs at least two of them')
        order = torch.randperm(len(images), generator=torch.Generator().manual_seed(0))
        indices = order[: model.context.affordable_images]
        views = (images.load([index]) for index in indices.tolist())
        scores = [dropout_variance(model.run('teacher', view), self.passes) for view in views]
        agree_across_ranks(variances := torch.stack(scores))
        self.halves = split(indices, variances, self.similar_share)

    def forward(self, step: Step) -> dict[str, Tensor]:
        if step.progress >= self.mosaic_from:
            return {'loss_detection': mosaic_loss(step, self.augment)}
        similar, dissimilar = (step.context.draw(len(step.view), half) for half in self.halves)
        labels = Step(step.model, similar).labels('teacher')
        similar, labels = similar.transformed(self.augment, labels)
        passes = [step.run('student', view) for view in (similar, dissimilar)]
        adversarial = self._domain_loss(passes[0], 0) + self._domain_loss(passes[1], 1)
        return {
            'loss_detection': detection_loss(passes[0], labels),
            'loss_domain': self.weight * adversarial,
        }

    def get_extra_state(self) -> list[list[int]]:
        return list(self.halves)

    def set_extra_state(self, state: list[list[int]]) -> None:
        self.halves = state

    def _domain_loss(self, student: Pass, domain: int) -> Tensor:
        local = self.local_critic(early_map(student))
        return domain_loss(local, self.global_critic(last_map(student)), domain)


def _halving(inputs: int, outputs: int) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, 3, stride=2, padding=1, bias=False)
    return nn.Sequential(conv, nn.GroupNorm(32, outputs), nn.ReLU(), nn.Dropout())
