"""One training step's shared work."""

from typing import TYPE_CHECKING

import numpy as np
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor

from mmsfdaca.models.fast.stem import SharedStem
from mmsfdaca.models.passes import Pass
from mmsfdaca.models.views import View
from mmsfdaca.transforms.geometry import clip_boxes, has_area
from mmsfdaca.transforms.scene import select

if TYPE_CHECKING:
    from mmsfdaca.models.source_free import SourceFreeDetector


class Step:
    """One batch. Passes and labels are memoised, so terms share work without knowing each other.

    A network is named 'teacher' or 'student'.
    """

    def __init__(self, model: 'SourceFreeDetector', view: View) -> None:
        self.model = model
        self.view = view
        self.dropped_boxes = 0
        self._passes: dict[View, dict[str, Pass]] = {}
        self._labels: dict[str, InstanceList] = {}

    def run(self, net: str, view: View | None = None) -> Pass:
        """The network on a view; by default, on the batch as it was loaded."""
        view = self.view if view is None else view
        passes = self._passes.setdefault(view, {})
        if net not in passes:
            run = self.model.run(net, view)
            run.stem = SharedStem(self.model.stems_equal)
            for other in passes.values():
                run.join(other)
            passes[net] = run
        return passes[net]

    def labels(self, net: str) -> InstanceList:
        """The labeler's pseudo-labels from that network: bboxes, labels, scores and ignored."""
        if net not in self._labels:
            proposed = zip(self.model.labeler(self, net), self.view.images, strict=True)
            self._labels[net] = [self._sound(instances, image) for instances, image in proposed]
        return self._labels[net]

    def statistics(self) -> dict[str, float]:
        """Pseudo-labels per image and their mean score, for each network that gave any."""
        figures = {}
        for net, labels in self._labels.items():
            scores = np.concatenate([own.scores.numpy()[~own.ignored.numpy()] for own in labels])
            figures[f'{net}.labels_per_image'] = len(scores) / len(labels)
            if len(scores):
                figures[f'{net}.mean_score'] = float(scores.mean())
        return figures

    def _sound(self, instances: InstanceData, image: Tensor) -> InstanceData:
        """Drop boxes that are not finite or have no area in the image: they make the loss NaN."""
        proposed = instances.bboxes.numpy()
        boxes = clip_boxes(proposed, image.shape[2], image.shape[1])
        sound = has_area(boxes) & np.isfinite(proposed).all(axis=1)
        self.dropped_boxes += int((~sound).sum())
        return select(instances, sound, bboxes=boxes)
