"""Pictures of what the student was given to learn from."""

from collections.abc import Sequence

from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmengine.structures import InstanceData
from PIL import Image
from torch import Tensor

from mmsfdaca.coco import as_results
from mmsfdaca.engine.access import bare_model
from mmsfdaca.report.pictures import PICTURE_SIDE, draw

SHOWN = 6


class StudentViewsHook(Hook):
    """Keeps a few training images with their pseudo-labels, from steps spread over the run."""

    def __init__(self) -> None:
        self.kept: list[tuple[Tensor, InstanceData]] = []

    def after_train_iter(self, runner: Runner, *args: object, **kwargs: object) -> None:
        if len(self.kept) * runner.max_iters > SHOWN * runner.iter:
            return
        labelled = [
            (image, labels[~labels.ignored])
            for view, batch in bare_model(runner).last_training_batches
            for image, labels in zip(view.images, batch)
            if labels is not None and not labels.ignored.all()
        ]
        if labelled:  # each term's view gets its turn
            image, labels = labelled[-1 - len(self.kept) % len(labelled)]
            self.kept.append((image.detach().to('cpu', copy=True), labels.cpu()))

    def drawn(self, classes: Sequence[str]) -> list[Image.Image]:
        pictures = []
        for image, labels in self.kept:
            found = as_results(labels.bboxes, labels.scores, labels.labels, classes, 0, '')
            pixels = image.expand(3, -1, -1).clamp(0, 255).byte().permute(1, 2, 0).numpy()
            pictures.append(draw(pixels, found, max_side=PICTURE_SIDE))
        return pictures
