"""The basic loss terms: the detector's own loss on pseudo-labels, of images or of mosaics."""

from collections.abc import Sequence

from mmdet.registry import MODELS
from mmdet.utils import InstanceList
from torch import Tensor

from mmsfdaca.checkpoint import NETWORKS
from mmsfdaca.detectors import Pass, View
from mmsfdaca.errors import one_of
from mmsfdaca.models.parts import Term
from mmsfdaca.models.step import Step
from mmsfdaca.transforms import Chain, Scene
from mmsfdaca.transforms.mosaic import mosaic


def detection_loss(student: Pass, labels: InstanceList, skip_empty: bool = True) -> Tensor:
    """The sum of the detector's losses, by default over the images that have a label."""
    kept = [None if skip_empty and boxes.ignored.all() else boxes for boxes in labels]
    any_label = any(boxes is not None for boxes in kept)
    # With no label the call is still made: some losses all-reduce across the ranks.
    total = student.detector.total_loss(student.loss(kept if any_label else labels))
    return total if any_label else total * 0


@MODELS.register_module()
class SelfTraining(Term):
    """Train the student on one network's pseudo-labels.

    Args:
        labels_from: 'teacher' or 'student'.
        transforms: Any registered transforms, applied to each image and its labels.
        weight: The loss is multiplied by this.
        empty: An image with no label adds no loss ('skip') or is all 'background'.
    """

    def __init__(
        self,
        labels_from: str = 'teacher',
        transforms: Sequence[dict] = (),
        weight: float = 1.0,
        empty: str = 'skip',
    ) -> None:
        super().__init__()
        self.labels_from = one_of(NETWORKS, 'labels_from', labels_from)
        self.transforms = Chain(transforms)
        self.weight = weight
        self.skip_empty = one_of(('skip', 'background'), 'empty', empty) == 'skip'

    def training_batch(self, step: Step) -> tuple[View, InstanceList]:
        """What the student is shown, and its labels."""
        return step.view.transformed(self.transforms, step.labels(self.labels_from))

    def forward(self, step: Step) -> dict[str, Tensor]:
        view, labels = self.training_batch(step)
        loss = detection_loss(step.run('student', view), labels, self.skip_empty)
        return {'loss': self.weight * loss}


def mosaic_loss(step: Step, transforms: Chain) -> Tensor:
    """The detection loss on each image's mosaic with three others, all labelled by the teacher."""
    scenes = []
    for own in _scenes(step):
        others = _scenes(Step(step.model, step.context.draw(3)))
        scenes.append(mosaic([transforms(scene) for scene in (own, *others)]))
    view = View([scene.image for scene in scenes], step.view.metas)
    return detection_loss(step.run('student', view), [scene.instances for scene in scenes])


def _scenes(step: Step) -> list[Scene]:
    return [Scene(*pair) for pair in zip(step.view.images, step.labels('teacher'), strict=True)]


@MODELS.register_module()
class MosaicTraining(Term):
    """Train the student on mosaics of four pseudo-labelled images, each after `transforms`.

    The objects that a mosaic cuts off stand in for hard, missed ones.
    """

    def __init__(self, transforms: Sequence[dict] = ()) -> None:
        super().__init__()
        self.transforms = Chain(transforms)

    def forward(self, step: Step) -> dict[str, Tensor]:
        return {'loss': mosaic_loss(step, self.transforms)}
