"""Teaching the student the `Consensus` labeler's doubts as well as its boxes."""

from collections.abc import Sequence

import numpy as np
import torch
from mmdet.registry import MODELS
from mmdet.utils import InstanceList
from torch import Tensor

from mmsfdaca.errors import InputError
from mmsfdaca.models.consensus.labeler import Consensus
from mmsfdaca.models.losses import parse_losses
from mmsfdaca.models.source_free import SourceFreeDetector
from mmsfdaca.models.step import Step
from mmsfdaca.models.terms.self_training import SelfTraining
from mmsfdaca.models.terms.soft_rois import soft_roi_loss, takes_soft_labels
from mmsfdaca.models.views import TargetImages, View
from mmsfdaca.transforms.object_mosaic import TILES, object_mosaic
from mmsfdaca.transforms.scene import Scene, with_fields


@MODELS.register_module()
class ConsensusTraining(SelfTraining):
    """Soft labels for any detector, so that a missed object is not taught as sure background.

    The detector's own loss is averaged over a ladder of score thresholds: a box is an object on as
    many rungs as its score clears. An RoI head instead learns the scores as class probabilities.

    Args:
        transforms: Applied to each image or mosaic.
        tile_scales: If given, each four images of a batch make one mosaic, of tiles that are
            scaled within this range and cut round confident objects.
        favour_rare: Whether tiles are cut round objects of rare classes more often.
        ladder: The lowest and highest thresholds, as shares of the detector's top score.
        rungs: How many thresholds each step takes; an RPN alone takes one.
        distil: Whether an RoI head is taught by probabilities, and not by the ladder.
    """

    def __init__(
        self,
        transforms: Sequence[dict] = (),
        tile_scales: tuple[float, float] | None = None,
        favour_rare: bool = True,
        ladder: tuple[float, float] = (0.05, 0.45),
        rungs: int = 2,
        distil: bool = True,
        weight: float = 1.0,
    ) -> None:
        super().__init__('teacher', transforms, weight)
        self.tile_scales = tile_scales
        self.favour_rare = favour_rare
        self.ladder = ladder
        self.rungs = rungs
        self.distil = distil

    def prepare(self, model: SourceFreeDetector, images: TargetImages) -> None:
        if not isinstance(model.labeler, Consensus):
            raise InputError("ConsensusTraining needs labeler=dict(type='Consensus')")

    def lesson(self, step: Step) -> tuple[View, InstanceList]:
        if not self.tile_scales:
            return super().lesson(step)
        scenes = []
        for image, labels in zip(step.view.images, step.labels('teacher'), strict=True):
            rarities = step.model.labeler.rarities(labels.labels) if self.favour_rare else 1
            scenes.append(Scene(image, with_fields(labels, odds=labels.scores**2 * rarities)))
        mosaics = [
            object_mosaic(scenes[first : first + TILES], self.tile_scales)
            for first in range(0, len(scenes), TILES)
        ]
        view = View([mosaic.image for mosaic in mosaics], step.view.metas[::TILES])
        return view.transformed(self.transforms, [mosaic.instances for mosaic in mosaics])

    def forward(self, step: Step) -> dict[str, Tensor]:
        view, labels = self.lesson(step)
        student = step.run('student', view)
        low, high = (share * step.model.labeler.top_score for share in self.ladder)
        if self.distil and takes_soft_labels(student.detector):
            rpn_losses = student.rpn_loss(above(np.random.uniform(low, high), labels))
            return {
                'loss_rpn': self.weight * parse_losses(rpn_losses)[0],
                'loss_roi': self.weight * soft_roi_loss(student, labels),
            }
        thresholds = rungs_between(low, high, self.rungs)
        losses = [parse_losses(student.loss(above(rung, labels)))[0] for rung in thresholds]
        return {'loss': self.weight * torch.stack(losses).mean()}


def rungs_between(low: float, high: float, count: int) -> np.ndarray:
    """Evenly spaced, from a random start: over the steps, every threshold is as likely."""
    return low + (high - low) * (np.arange(count) + np.random.random()) / count


def above(threshold: float, labels: InstanceList) -> InstanceList:
    return [boxes[boxes.scores > threshold] for boxes in labels]
