"""A step size that suits the detector, measured by how far one step moves its boxes."""

import torch
from mmdet.registry import HOOKS
from mmdet.utils import InstanceList
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor

from mmsfdaca.datasets.progress import with_progress
from mmsfdaca.engine.access import bare_model
from mmsfdaca.methods.auto.corrections import predict_view
from mmsfdaca.methods.auto.fusion import Consistency
from mmsfdaca.methods.auto.muon import RelativeMuon
from mmsfdaca.methods.auto.tones import TONES
from mmsfdaca.models import SourceFreeDetector
from mmsfdaca.models.terms.context import from_rank_0

PROBED_STEP = 4  # one mosaic's gradient understates what a step does; the warm-up has barely begun
LEAST_SHARE = 1 / 64


@HOOKS.register_module()
class StepSizeHook(Hook):
    """After the first few steps, slows `RelativeMuon` down wherever its full rate is too much.

    The layers' changes add up, so a backbone or a head with more than `layers` of them moves that
    much more slowly. And one detector is more sensitive than another of its depth: a trial step may
    change the detections by only a share of what mirroring the images does, and the rate falls with
    the square of any excess. A head that bears under half of what the backbone does, such as
    DETR's transformer, is frozen. Any other optimiser is left alone.

    Args:
        limit: That share.
        images: How many images the change is measured on.
        layers: How many weight matrices can take the full rate.
    """

    def __init__(self, limit: float = 0.67, images: int = 8, layers: int = 18) -> None:
        self.limit = limit
        self.images = images
        self.layers = layers

    def after_train_iter(self, runner: Runner, *args: object, **kwargs: object) -> None:
        optimizer, model = runner.optim_wrapper.optimizer, bare_model(runner)
        is_due = runner.iter + 1 == min(PROBED_STEP, runner.max_iters)
        if not is_due or runner.train_loop.stop_training or not isinstance(optimizer, RelativeMuon):
            return
        images = self._sample(model)

        def predict(mirrored: bool = False) -> InstanceList:
            return predict_view(model, 'student', images, mirrored=mirrored)

        def bearable(weights: list[Tensor]) -> float:
            saved = [weight.detach().clone() for weight in weights]
            optimizer.move(weights, optimizer.defaults['lr'])
            moved = change(before, predict())
            for weight, old in zip(weights, saved):
                weight.detach().copy_(old)
            return max((limit / moved) ** 2, LEAST_SHARE) if moved > limit else 1.0

        before = predict()
        limit = self.limit * change(before, predict(mirrored=True))
        in_backbone = set(model.student.backbone_parameters())
        backbone = [weight for weight in optimizer.state if weight in in_backbone]
        head = [weight for weight in optimizer.state if weight not in in_backbone]
        parts = with_progress([backbone, head], 'Measuring the step size')
        share, head_share = from_rank_0([*map(bearable, parts)])
        runner.logger.info(f'Bearable shares of the rate: backbone {share:g}, head {head_share:g}')
        for weights, most in ((backbone, share), (head, head_share * (head_share >= share / 2))):
            optimizer.slow_down(weights, min(most, self.layers / max(1, len(weights))))

    def _sample(self, model: SourceFreeDetector) -> list[Tensor]:
        """Images with objects, after the best tone curve: faint boxes change at any step."""
        labeler = model.labeler
        [view] = model.context.images.batches(4 * self.images, 4 * self.images)
        mass = [found.scores.square().sum() for found in labeler.fused(model, view)]
        tone = TONES['plain' if labeler.start_share else labeler.corrections[0].tone]
        return [tone(view.images[i]) for i in torch.stack(mass).argsort()[-self.images :]]


def change(before: InstanceList, after: InstanceList) -> float:
    """The share of the score mass that two sets of detections do not have in common."""
    both = Consistency.of(zip(before, after), by_iou=True)
    return float((both.total - both.shared).sum() / both.total.sum().clamp(min=1e-9))
