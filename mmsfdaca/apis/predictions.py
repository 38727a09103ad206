"""What a detector finds before and after adaptation. No image is predicted twice."""

import copy
import os
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mmengine.dist import all_gather_object

from mmsfdaca.apis.detector import Detections, detect
from mmsfdaca.apis.identity import file_digest
from mmsfdaca.datasets.unlabeled import UnlabeledDataset
from mmsfdaca.detectors import SavedDetector


class Pair(NamedTuple):
    before: Detections
    after: Detections


class Predictions:
    """Images count by their content, so a labelled copy of a target image costs nothing more."""

    def __init__(self, source: SavedDetector, adapted: SavedDetector) -> None:
        self.source, self.adapted = source, adapted
        self._content = cache(lambda path: file_digest(Path(path)))
        self._pairs: dict[str, Pair] = {}

    def __getitem__(self, path: str) -> Pair:
        return self._pairs[self._content(path)]

    def distinct(self, paths: Iterable[str]) -> list[Pair]:
        """What was found in these images, with copies counted once."""
        return [self._pairs[content] for content in dict.fromkeys(map(self._content, paths))]

    def predict(self, dataset: UnlabeledDataset, indices: Iterable[int]) -> Iterator[Pair]:
        """Those of these images that are new and readable, each predicted only when asked for."""
        contents = {self._content(dataset.get_data_info(at)['img_path']): at for at in indices}
        if not (new := [at for content, at in contents.items() if content not in self._pairs]):
            return
        # Not `get_subset`, whose copies share one memo and can pick up an earlier call's objects.
        subset = copy.copy(dataset)
        subset.get_subset_(new)
        adapted = None if self.adapted is self.source else detect(self.adapted, subset)
        for before in detect(self.source, subset):
            pair = Pair(before, next(adapted) if adapted else before)
            self._pairs[self._content(before.path)] = pair
            yield pair

    def pool(self) -> None:
        """Give each rank what the others have predicted."""
        for pairs in all_gather_object(self._pairs):
            self._pairs |= pairs

    def among(self, paths: Collection[str], others: Collection[str]) -> list[str]:
        """The `paths` that have a copy in `others`, of which only likely ones are read."""
        sizes = set(map(os.path.getsize, paths))
        likely = (one for one in others if os.path.isfile(one) and os.path.getsize(one) in sizes)
        contents = set(map(self._content, likely))
        return [path for path in paths if self._content(path) in contents]
