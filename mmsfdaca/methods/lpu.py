"""LPU (Chen et al., 2023), approximate: soft proposal training, without the contrastive term."""

from collections.abc import Sequence
from dataclasses import dataclass

from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import box_iou

from mmsfdaca.detectors import Detector
from mmsfdaca.errors import InputError
from mmsfdaca.models import Step, Term
from mmsfdaca.models.labelers import ScoreThreshold
from mmsfdaca.models.terms.proposals import mean_cross_entropy, paired_rois, require_roi_head
from mmsfdaca.models.terms.self_training import detection_loss
from mmsfdaca.transforms import Chain


def near_doubtful_boxes(
    proposals: Tensor, found: InstanceData, low: float, high: float, min_iou: float
) -> Tensor:
    """The proposals that overlap a detection whose score is above `low` but not above `high`."""
    doubtful = found.bboxes[(found.scores > low) & (found.scores <= high)].to(proposals.device)
    return proposals[(box_iou(proposals, doubtful) >= min_iou).any(dim=1)]


@MODELS.register_module()
@dataclass(eq=False)
class SoftProposalTraining(Term):
    """Confident boxes train as usual; near doubtful ones, the student copies the teacher."""

    transforms: Sequence[dict] = ()  # the student's view; they must leave every pixel in its place
    low_thr: float = 0.1  # a box is doubtful from this score up to the labeler's `score_thr`
    min_iou: float = 0.5  # how far one of the student's proposals must overlap such a box
    weight: float = 1.0  # of the soft loss

    def setup(self, detector: Detector) -> None:
        require_roi_head(detector, 'LPU')
        self.augment = Chain(self.transforms)
        if any(getattr(each, 'moves_pixels', True) for each in self.augment.transforms):
            raise InputError('SoftProposalTraining takes only transforms like StrongAugment')

    def forward(self, step: Step) -> dict[str, Tensor]:
        view, labels = step.view.transformed(self.augment, step.labels('teacher'))
        teacher, student = step.run('teacher'), step.run('student', view)
        band = (self.low_thr, step.labeler(ScoreThreshold).score_thr)
        boxes = [
            near_doubtful_boxes(proposals, found, *band, self.min_iou)
            for proposals, found in zip(student.proposals(), teacher.predict(), strict=True)
        ]
        taught, learnt = paired_rois(teacher, student, boxes)
        soft = mean_cross_entropy(learnt.logits, taught.logits.softmax(dim=1))
        return {'loss_confident': detection_loss(student, labels), 'loss_soft': self.weight * soft}
