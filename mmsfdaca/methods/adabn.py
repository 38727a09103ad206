"""AdaBN, and SF-UT's teacher: BatchNorm statistics that follow the target images."""

from contextlib import ExitStack
from dataclasses import dataclass

from mmdet.registry import MODELS
from mmdet.utils import InstanceList
from torch import Tensor

from mmsfdaca.detectors import Detector
from mmsfdaca.detectors.modes import standing_in
from mmsfdaca.errors import InputError
from mmsfdaca.models import SourceFreeDetector, Step, TargetImages, Term
from mmsfdaca.models.labelers import ScoreThreshold
from mmsfdaca.models.terms.context import agree_across_ranks


def require_batch_norm(detector: Detector, method: str) -> None:
    if not detector.norm_layers():
        raise InputError(f'{method} needs a detector with BatchNorm layers, and this one has none')


@MODELS.register_module()
@dataclass(eq=False)
class AdaBN(Term):
    """Before the first step, give both networks the target's BatchNorm statistics. Has no loss."""

    max_images: int = 1400  # that they are estimated on; fewer in a run that sees fewer

    changes_networks = True

    def setup(self, detector: Detector) -> None:
        require_batch_norm(detector, 'AdaBN')

    def prepare(self, model: SourceFreeDetector, images: TargetImages) -> None:
        count = min(self.max_images, model.context.affordable_images)
        model.estimate_norm_statistics(images, count)
        for layer in (*model.student.norm_layers(), *model.teacher.norm_layers()):
            agree_across_ranks(*layer.buffers())

    def forward(self, step: Step) -> dict[str, Tensor]:
        return {}


@MODELS.register_module()
class BatchStatisticsThreshold(ScoreThreshold):
    """`ScoreThreshold` with the teacher's BatchNorm in training mode wherever the student's is."""

    def setup(self, detector: Detector) -> None:
        require_batch_norm(detector, 'SF-UT')
        detector.train()
        if not any(layer.training for layer in detector.norm_layers()):
            raise InputError(
                "SF-UT needs BatchNorm layers that train, and this detector's are all frozen: "
                'set model.detector.backbone.norm_eval=False'
            )

    def prepare(self, model: SourceFreeDetector, images: TargetImages) -> None:
        with ExitStack() as stack:
            for layer in model.teacher.norm_layers():  # the check must not move their statistics
                stack.enter_context(standing_in(layer, momentum=0))
            super().prepare(model, images)

    def detections(self, step: Step, net: str) -> InstanceList:
        pairs = zip(step.model.teacher.norm_layers(), step.model.student.norm_layers(), strict=True)
        with ExitStack() as stack:
            for mine, theirs in pairs:
                stack.enter_context(standing_in(mine, training=theirs.training))
            _ = step.run(net).features  # the pass keeps them, and predicts from them below
        return super().detections(step, net)
