"""A method in one file: the student must give a mirrored image the teacher's classes."""

import torch
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox_flip

from mmsfdaca.detectors import Detector
from mmsfdaca.models import Step, Term, View
from mmsfdaca.models.terms.proposals import mean_cross_entropy, require_roi_head


@MODELS.register_module()
class MirrorConsistency(Term):
    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = weight

    def setup(self, detector: Detector) -> None:
        require_roi_head(detector, 'MirrorConsistency')

    def forward(self, step: Step) -> dict[str, torch.Tensor]:
        teacher, images = step.run('teacher'), step.view.images
        boxes = teacher.proposals()
        student = step.run('student', View([image.flip(2) for image in images], step.view.metas))
        mirrored = [bbox_flip(own, image.shape[1:]) for own, image in zip(boxes, images)]
        targets = teacher.rois(boxes).logits.softmax(dim=1)
        return {'loss': self.weight * mean_cross_entropy(student.rois(mirrored).logits, targets)}
