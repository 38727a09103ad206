"""Mosaics of labelled and unlabelled images."""

import numpy as np
from mmdet.registry import MODELS
from mmdet.utils import InstanceList

from mmsfdaca.detectors import View
from mmsfdaca.methods.auto.object_mosaic import TILES
from mmsfdaca.methods.auto.training import ConsensusTraining
from mmsfdaca.methods.labelled.labeler import LabelledConsensus
from mmsfdaca.models import Step

FEWEST_TILES = 0.5  # of a mosaic, on average; with more, a few images are learnt by heart


@MODELS.register_module()
class LabelledTraining(ConsensusTraining):
    """`ConsensusTraining`, with labelled images in the place of some of the batch.

    They take every place until the teacher is tuned. From then on they take one tile of every
    other mosaic, or up to three of each where they are that large a share of the images.
    """

    def training_batch(self, step: Step) -> tuple[View, InstanceList]:
        labeler = step.labeler(LabelledConsensus)
        count = len(labeler.dataset)
        share = count / (count + len(step.context.images))
        if not (tiles := labelled_tiles(share) if labeler.tuned else TILES):
            return super().training_batch(step)
        places = [place for place in range(len(step.view)) if place % TILES >= TILES - tiles]
        drawn = labeler.load(np.random.randint(count, size=len(places)))
        mixed = View([*step.view.images], [*step.view.metas])
        for place, image, meta in zip(places, drawn.images, drawn.metas):
            mixed.images[place], mixed.metas[place] = image, meta
        return super().training_batch(Step(step.model, mixed))


def labelled_tiles(share: float) -> int:
    """How many tiles of a mosaic are labelled, rounded at random so that the mean is right."""
    return int(np.clip(TILES * share, FEWEST_TILES, TILES - 1) + np.random.random())
