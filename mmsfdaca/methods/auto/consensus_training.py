"""Teaching the student the `Consensus` labeler's doubts as well as its boxes."""

from collections.abc import Sequence

import numpy as np
import torch
from mmdet.registry import MODELS
from mmdet.utils import InstanceList
from torch import Tensor

from mmsfdaca.detectors import View
from mmsfdaca.errors import InputError
from mmsfdaca.methods.auto.labeler import Consensus
from mmsfdaca.methods.auto.object_mosaic import TILES, object_mosaic
from mmsfdaca.methods.auto.soft_rois import soft_roi_loss, takes_soft_labels
from mmsfdaca.models import SourceFreeDetector, Step, TargetImages
from mmsfdaca.models.terms.self_training import SelfTraining
from mmsfdaca.transforms.scene import Scene, above, with_fields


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

    def training_batch(self, step: Step) -> tuple[View, InstanceList]:
        if not self.tile_scales:
            return super().training_batch(step)
        scenes = []
        for image, labels in zip(step.view.images, step.labels('teacher'), strict=True):
            rarities = step.labeler(Consensus).rarities(labels.labels) if self.favour_rare else 1
            scenes.append(Scene(image, with_fields(labels, odds=labels.scores**2 * rarities)))
        mosaics = [
            object_mosaic(scenes[first : first + TILES], self.tile_scales)
            for first in range(0, len(scenes), TILES)
        ]
        view = View([mosaic.image for mosaic in mosaics], step.view.metas[::TILES])
        return view.transformed(self.transforms, [mosaic.instances for mosaic in mosaics])

    def forward(self, step: Step) -> dict[str, Tensor]:
        view, labels = self.training_batch(step)
        student = step.run('student', view)
        low, high = (share * step.labeler(Consensus).top_score for share in self.ladder)
        if self.distil and takes_soft_labels(student.detector):
            rpn_losses = student.rpn_loss(above(np.random.uniform(low, high), labels))
            return {
                'loss_rpn': self.weight * student.detector.total_loss(rpn_losses),
                'loss_roi': self.weight * soft_roi_loss(student, labels),
            }
        thresholds = rungs_between(low, high, self.rungs)
        losses = [
            student.detector.total_loss(student.loss(above(rung, labels))) for rung in thresholds
        ]
        return {'loss': self.weight * torch.stack(losses).mean()}


def rungs_between(low: float, high: float, count: int) -> np.ndarray:
    """Evenly spaced, from a random start: over the steps, every threshold is as likely."""
    return low + (high - low) * (np.arange(count) + np.random.random()) / count
