"""AdaBN, and SF-UT's teacher: BatchNorm statistics that follow the target images."""

from contextlib import ExitStack

from mmdet.models import BaseDetector
from mmdet.registry import MODELS
from mmdet.utils import InstanceList
from torch import Tensor

from mmsfdaca.errors import InputError
from mmsfdaca.models.labelers import ScoreThreshold
from mmsfdaca.models.modes import batch_norms, standing_in
from mmsfdaca.models.parts import Term
from mmsfdaca.models.source_free import SourceFreeDetector
from mmsfdaca.models.statistics import reestimate_batch_norm
from mmsfdaca.models.step import Step
from mmsfdaca.models.terms.context import InContext, agree_across_ranks
from mmsfdaca.models.views import TargetImages


def require_batch_norm(detector: BaseDetector, method: str) -> None:
    if not batch_norms(detector):
        raise InputError(f'{method} needs a detector with BatchNorm layers, and this one has none')


@MODELS.register_module()
class AdaBN(InContext, Term):
    """Before the first step, give both networks the target's BatchNorm statistics. It has no loss.

    Args:
        max_images: How many images they are estimated on; fewer in a run that sees fewer.
    """

    def __init__(self, max_images: int = 1400) -> None:
        super().__init__()
        self.max_images = max_images

    def setup(self, detector: BaseDetector) -> None:
        require_batch_norm(detector, 'AdaBN')

    def prepare(self, model: SourceFreeDetector, images: TargetImages) -> None:
        reestimate_batch_norm(model, images, min(self.max_images, self.context.affordable_images))
        agree_across_ranks(*(buffer for layer in batch_norms(model) for buffer in layer.buffers()))

    def forward(self, step: Step) -> dict[str, Tensor]:
        return {}


@MODELS.register_module()
class BatchStatisticsThreshold(ScoreThreshold):
    """`ScoreThreshold` with the teacher's BatchNorm in training mode wherever the student's is."""

    def setup(self, detector: BaseDetector) -> None:
        require_batch_norm(detector, 'SF-UT')
        detector.train()
        if not any(layer.training for layer in batch_norms(detector)):
            raise InputError(
                "SF-UT needs BatchNorm layers that train, and this detector's are all frozen: "
                'set model.detector.backbone.norm_eval=False'
            )

    def forward(self, step: Step, net: str) -> InstanceList:
        pairs = zip(batch_norms(step.model.teacher), batch_norms(step.model.student), strict=True)
        with ExitStack() as stack:
            for mine, theirs in pairs:
                stack.enter_context(standing_in(mine, training=theirs.training))
            _ = step.run(net).features  # the pass keeps them, and predicts from them below
        return super().forward(step, net)
