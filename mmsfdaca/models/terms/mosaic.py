"""Self-training on mosaics, whose cut-off objects stand in for hard, missed ones."""

from collections.abc import Sequence

from mmdet.registry import MODELS
from torch import Tensor

from mmsfdaca.detectors import View
from mmsfdaca.models.parts import Term
from mmsfdaca.models.step import Step
from mmsfdaca.models.terms.self_training import detection_loss
from mmsfdaca.transforms import Chain, Scene
from mmsfdaca.transforms.mosaic import mosaic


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
    """Train the student on mosaics of four pseudo-labelled images, each after `transforms`."""

    def __init__(self, transforms: Sequence[dict] = ()) -> None:
        super().__init__()
        self.transforms = Chain(transforms)

    def forward(self, step: Step) -> dict[str, Tensor]:
        return {'loss': mosaic_loss(step, self.transforms)}
