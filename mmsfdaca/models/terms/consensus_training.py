"""Teaching the student the `Consensus` labeler's doubts as well as its boxes."""

from collections.abc import Sequence

import numpy as np
import torch
from mmdet.registry import MODELS
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor

from mmsfdaca.errors import InputError
from mmsfdaca.models.consensus.labeler import Consensus
from mmsfdaca.models.consensus.looks import deltas_for
from mmsfdaca.models.passes import Pass
from mmsfdaca.models.source_free import SourceFreeDetector
from mmsfdaca.models.step import Step
from mmsfdaca.models.terms.proposals import mean_cross_entropy
from mmsfdaca.models.terms.self_training import SelfTraining
from mmsfdaca.models.views import TargetImages, View
from mmsfdaca.transforms.scene import with_fields


@MODELS.register_module()
class ConsensusTraining(SelfTraining):
    """Soft labels for any detector, so that a missed object is not taught as sure background.

    The detector's own loss is averaged over a ladder of score thresholds: a box is an object on as
    many rungs as its score clears. An RoI head instead copies the looks' mean class probabilities
    and corrected boxes, at shared proposals.

    Args:
        transforms: Applied to each image. They may move and scale boxes, but not drop any.
        ladder: The lowest and highest thresholds, as shares of the detector's top score.
        rungs: How many thresholds each step takes; an RPN alone takes one.
        temperature: Softens both sides' probabilities, so that low scores are learnt too.
        distil: Whether an RoI head is taught by probabilities, and not by the ladder.
    """

    def __init__(
        self,
        transforms: Sequence[dict] = (),
        ladder: tuple[float, float] = (0.05, 0.45),
        rungs: int = 2,
        temperature: float = 2.0,
        distil: bool = True,
        weight: float = 1.0,
    ) -> None:
        super().__init__('teacher', transforms, weight)
        self.ladder = ladder
        self.rungs = rungs
        self.temperature = temperature
        self.distil = distil

    def prepare(self, model: SourceFreeDetector, images: TargetImages) -> None:
        if not isinstance(model.labeler, Consensus):
            raise InputError("ConsensusTraining needs labeler=dict(type='Consensus')")

    def forward(self, step: Step) -> dict[str, Tensor]:
        labeler, labels = step.model.labeler, step.labels('teacher')
        judged = [opinion.proposals for opinion in labeler.opinions(step)]
        low, high = (share * labeler.top_score for share in self.ladder)
        if not self.distil or judged[0] is None:
            view, labels = step.view.transformed(self.transforms, labels)
            student = step.run('student', view)
            losses = [loss_above(t, student, labels) for t in rungs_between(low, high, self.rungs)]
            return {'loss': self.weight * torch.stack(losses).mean()}
        view, labels, judged = self._transformed_together(step.view, labels, judged)
        student = step.run('student', view)
        return {
            'loss_rpn': self.weight
            * loss_above(np.random.uniform(low, high), student, labels, 'rpn'),
            'loss_roi': self.weight * distillation_loss(student, judged, self.temperature),
        }

    def _transformed_together(
        self, view: View, labels: InstanceList, judged: InstanceList
    ) -> tuple[View, InstanceList, InstanceList]:
        """Labels, proposals and corrected boxes go through the transforms as one list of boxes."""
        parts = [(own.bboxes, rois.bboxes, rois.corrected) for own, rois in zip(labels, judged)]
        lists = [torch.cat(part) for part in parts]
        carried = [
            InstanceData(bboxes=b, ignored=torch.zeros(len(b), dtype=torch.bool)) for b in lists
        ]
        view, carried = view.transformed(self.transforms, carried)
        if [*map(len, carried)] != [*map(len, lists)]:
            raise InputError(
                "ConsensusTraining's transforms must keep every box; cropping does not"
            )
        moved = [boxes.bboxes.split([*map(len, part)]) for boxes, part in zip(carried, parts)]
        return (
            view,
            [with_fields(own, bboxes=new[0]) for own, new in zip(labels, moved)],
            [
                with_fields(rois, bboxes=new[1], corrected=new[2])
                for rois, new in zip(judged, moved)
            ],
        )


def rungs_between(low: float, high: float, count: int) -> np.ndarray:
    """Evenly spaced, from a random start: over the steps, every threshold is as likely."""
    return low + (high - low) * (np.arange(count) + np.random.random()) / count


def loss_above(threshold: float, student: Pass, labels: InstanceList, only: str = '') -> Tensor:
    """The sum of the detector's losses that have `only` in their name, on the boxes above."""
    losses = student.loss([boxes[boxes.scores > threshold] for boxes in labels])
    return student.detector.parse_losses({k: loss for k, loss in losses.items() if only in k})[0]


def distillation_loss(student: Pass, judged: InstanceList, temperature: float) -> Tensor:
    """Cross-entropy to the softened probabilities, and L1 to the boxes of likely objects."""
    rois, taught = student.rois([own.bboxes for own in judged]), InstanceData.cat(judged)
    targets = (taught.probabilities.log() / temperature).softmax(dim=1).to(rois.logits)
    coder = student.detector.roi_head.bbox_head.bbox_coder
    wanted = coder.encode(taught.bboxes, taught.corrected).nan_to_num(0, 0, 0).to(rois.deltas)
    errors = (deltas_for(rois.deltas, targets[:, :-1].argmax(dim=1)) - wanted).abs().sum(dim=1)
    box_loss = ((1 - taught.probabilities[:, -1]).to(errors) * errors).sum() / max(1, len(errors))
    return temperature**2 * mean_cross_entropy(rois.logits / temperature, targets) + box_loss
