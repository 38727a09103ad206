"""Pictures of what the student learns from."""

from collections.abc import Sequence

import torch
from mmengine.runner import Runner
from mmengine.structures import InstanceData
from PIL import Image
from torch import Tensor

from mmsfdaca.coco import as_results
from mmsfdaca.engine.access import bare_model
from mmsfdaca.models import Step
from mmsfdaca.models.terms.self_training import SelfTraining
from mmsfdaca.report.pictures import draw

SHOWN, TRIED = 6, 24


@torch.no_grad()
def student_views(runner: Runner, classes: Sequence[str]) -> list[Image.Image]:
    """Augmented images with their pseudo-labels, made by the run's own terms and labeler."""
    model = bare_model(runner)
    pictures: list[Image.Image] = []
    terms = [t for t in model.terms.values() if isinstance(t, SelfTraining) and t.transforms]
    size = runner.train_dataloader.batch_sampler.batch_size
    for batch in model.context.images.batches(size, TRIED):
        step = Step(model, batch)
        for view, labels in (term.training_batch(step) for term in terms):
            lessons = zip(view.images, (own[~own.ignored] for own in labels))
            pictures += [_drawn(image, own, classes) for image, own in lessons if len(own)]
        if len(pictures) >= SHOWN:
            break
    return pictures[:SHOWN]


def _drawn(image: Tensor, labels: InstanceData, classes: Sequence[str]) -> Image.Image:
    found = as_results(labels.bboxes, labels.scores, labels.labels, classes, 0, '')
    return draw(image.expand(3, -1, -1).permute(1, 2, 0).cpu().numpy(), found, max_side=800)
