"""DACA (Mekhalfi et al., 2023) keeps training on the labelled source images."""

import numpy as np
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import get_box_tensor
from mmengine.logging import print_log
from mmengine.structures import InstanceData
from torch import Tensor

from mmsfdaca.detectors import View
from mmsfdaca.models import SourceFreeDetector, Step, TargetImages, Term
from mmsfdaca.models.terms.self_training import detection_loss


@MODELS.register_module()
class SourceTraining(Term):
    """The detector's own loss on as many images of `source_dataset` as the batch has."""

    def prepare(self, model: SourceFreeDetector, images: TargetImages) -> None:
        count = len(model.context.source)
        print_log(f'Not source-free: training on {count} labelled images too', 'current')

    def forward(self, step: Step) -> dict[str, Tensor]:
        source, device = step.context.source, step.view.images[0].device
        items = [source[int(i)] for i in np.random.randint(len(source), size=len(step.view))]
        samples = [item['data_samples'] for item in items]
        view = View.of([item['inputs'].to(device) for item in items], samples)
        labels = [true_boxes(sample) for sample in samples]
        return {'loss': detection_loss(step.run('student', view), labels, skip_empty=False)}


def true_boxes(sample: DetDataSample) -> InstanceData:
    """A sample's annotations, in the form of pseudo-labels."""
    groups = (sample.gt_instances, sample.ignored_instances)
    labels = torch.cat([group.labels for group in groups])
    return InstanceData(
        bboxes=torch.cat([get_box_tensor(group.bboxes) for group in groups]),
        labels=labels,
        ignored=torch.arange(len(labels)) >= len(sample.gt_instances),
    )
