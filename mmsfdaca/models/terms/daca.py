"""DACA (Mekhalfi et al., 2023) keeps training on the labelled source images."""

import numpy as np
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import get_box_tensor
from mmengine.logging import print_log
from mmengine.structures import InstanceData
from torch import Tensor

from mmsfdaca.models.parts import Term
from mmsfdaca.models.source_free import SourceFreeDetector
from mmsfdaca.models.step import Step
from mmsfdaca.models.terms.context import InContext
from mmsfdaca.models.terms.self_training import detection_loss
from mmsfdaca.models.views import TargetImages


@MODELS.register_module()
class SourceTraining(InContext, Term):
    """The detector's own loss on as many images of `source_dataset` as the batch has."""

    def prepare(self, model: SourceFreeDetector, images: TargetImages) -> None:
        print_log(f'Not source-free: training on {self._count()} labelled images too', 'current')

    def forward(self, step: Step) -> dict[str, Tensor]:
        indices = np.random.randint(self._count(), size=len(step.view))
        view, samples = self.context.load(self.context.source, indices)
        labels = [true_boxes(sample) for sample in samples]
        return {'loss': detection_loss(step.run('student', view), labels, skip_empty=False)}

    def _count(self) -> int:
        return len(self.context.source)  # type: ignore[arg-type]


def true_boxes(sample: DetDataSample) -> InstanceData:
    """A sample's annotations, in the form of pseudo-labels."""
    groups = (sample.gt_instances, sample.ignored_instances)
    labels = torch.cat([group.labels for group in groups])
    return InstanceData(
        bboxes=torch.cat([get_box_tensor(group.bboxes) for group in groups]),
        labels=labels,
        ignored=torch.arange(len(labels)) >= len(sample.gt_instances),
    )
