"""Pictures of what the student learns from."""

from collections.abc import Sequence

import torch
from mmengine.runner import Runner
from PIL import Image

from mmsfdaca.coco import as_results
from mmsfdaca.engine.access import bare_model, target_images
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
    for original in target_images(runner).sample(TRIED):
        step = Step(model, original)
        for term in terms:
            view, [labels] = original.transformed(term.transforms, step.labels(term.labels_from))
            labels = labels[~labels.ignored]
            if len(labels) and len(pictures) < SHOWN:
                found = as_results(labels.bboxes, labels.scores, labels.labels, classes, 0, '')
                pixels = view.images[0].expand(3, -1, -1).permute(1, 2, 0).cpu().numpy()
                pictures.append(draw(pixels, found, max_side=800))
        if len(pictures) == SHOWN:
            break
    return pictures
