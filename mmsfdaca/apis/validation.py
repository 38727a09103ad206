"""`adapt --val`: a labelled set that is checked before the run and scored after it."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from mmsfdaca.apis.detector import detect
from mmsfdaca.apis.evaluate import METRICS, evaluate
from mmsfdaca.apis.inputs import Inputs
from mmsfdaca.datasets.listing import ListedImage, list_images
from mmsfdaca.datasets.progress import with_progress
from mmsfdaca.datasets.unlabeled import UnlabeledDataset
from mmsfdaca.detectors import SavedDetector
from mmsfdaca.files import PathLike


class Validation:
    """Refuses a set that could not be scored."""

    def __init__(
        self,
        source: SavedDetector,
        path: PathLike,
        inputs: Inputs,
        class_map: Mapping[str, str] | None,
    ) -> None:
        self.source, self.path = source, Path(path)
        self.evaluate = partial(evaluate, path, class_map=class_map, model_classes=source.classes)
        self.evaluate([], metric='ap')
        self.images = _locate(self.path, inputs)
        self.dataset = source.dataset(self.images, skip_unreadable=False)

    @property
    def read(self) -> list[PathLike]:
        return [self.path, *(image.img_path for image in self.images)]

    def score(self, adapted: SavedDetector, target: UnlabeledDataset) -> tuple[dict, list[str]]:
        """What `evaluate --against` gives, and the warnings that bear on it."""
        before = self._results(self.source)
        after = before if adapted is self.source else self._results(adapted)
        scores = self.evaluate(after, against=before, names=['adapted', 'source'], metric=METRICS)
        for run in (scores, scores['against']):  # a file's name may be a person's
            run['warnings'] = [self._without_name(text) for text in run['warnings']]
        warnings = list(scores['warnings'])
        paths = (target.get_data_info(index)['img_path'] for index in range(len(target)))
        adapted_on = set(map(os.path.realpath, paths))
        if seen := sum(os.path.realpath(image.img_path) in adapted_on for image in self.images):
            warnings.append(
                f'{seen} of the {len(self.images)} labelled images were also adapted on, without '
                'their labels, so new images may gain less'
            )
        return scores, warnings

    def _results(self, detector: SavedDetector) -> list[dict]:
        found = with_progress(detect(detector, self.dataset), 'Scoring', len(self.dataset))
        return [box for image in found for box in image.results]

    def _without_name(self, text: str) -> str:
        return text.replace(str(self.path), '--val').replace(self.path.name, '--val')


def _locate(path: Path, inputs: Inputs) -> list[ListedImage]:
    """`--image-root` serves this file too, unless it was meant for a COCO file in IMAGES alone."""
    roots = (
        [path.absolute().parent] if inputs.is_coco and inputs.sources != [path.absolute()] else []
    )
    for root in (*roots, inputs.root, None):
        images = list_images(path, image_root=root)
        if all(os.path.isfile(image.img_path) for image in images):
            return images
    return list_images(path, image_root=inputs.root)
