"""All that `adapt` finds out about its result: the scores, the thresholds and the pictures."""

import os
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

from mmsfdaca.apis.comparison import Comparison, sample
from mmsfdaca.apis.evaluate import run_names
from mmsfdaca.apis.inputs import Inputs
from mmsfdaca.apis.predictions import Predictions
from mmsfdaca.apis.validation import Validation, pixels_of
from mmsfdaca.datasets.unlabeled import UnlabeledDataset
from mmsfdaca.detectors import SavedDetector
from mmsfdaca.errors import InputError
from mmsfdaca.files import PathLike


class Assessment:
    """Made before the run, so that what could not be assessed is refused before any work.

    Args:
        val: Labelled sets. The first gives the verdict.
        score_thr: The threshold that the source is deployed with.
        trained_on: Images whose labels are trained on, and which are therefore never scored.
        anonymous: Whether to keep the sets' file names, which may be people's, out of the summary.
    """

    def __init__(
        self,
        source: SavedDetector,
        inputs: Inputs,
        val: PathLike | Sequence[PathLike] | None,
        class_map: Mapping[str, str] | None,
        score_thr: float | None,
        trained_on: Sequence[PathLike] = (),
        anonymous: bool = False,
    ) -> None:
        if score_thr is not None and not 0 < score_thr < 1:
            raise InputError(f'--score-thr must be above 0 and below 1, not {score_thr}')
        self.source, self.score_thr = source, score_thr
        given = [val] if isinstance(val, str | os.PathLike) else val or []
        paths = list(dict.fromkeys(Path(path) for path in given if path))
        numbers = [f'set {number}' for number in range(1, len(paths) + 1)]
        pixels = set(map(pixels_of, trained_on if paths else ()))
        self.sets = {
            name: Validation(source, path, inputs, class_map, pixels)
            for name, path in zip(numbers if anonymous else run_names(paths), paths)
        }
        self.read = [path for one in self.sets.values() for path in one.read]

    def predict(self, adapted: SavedDetector) -> Predictions:
        """On the labelled sets. Every rank must call it, as they share the images."""
        predictions = Predictions(self.source, adapted)
        for one in self.sets.values():
            one.predict(predictions)
        return predictions

    def findings(
        self, predictions: Predictions, target: UnlabeledDataset
    ) -> tuple[dict, list[dict]]:
        """Entries for the summary, and the pictures for the page."""
        paths = [target.get_data_info(at)['img_path'] for at in range(len(target))]
        shared = {name: predictions.among(one.paths, paths) for name, one in self.sets.items()}
        pairs = sample(predictions, target, predictions.distinct(chain(*shared.values())))
        comparison = Comparison(pairs, self.source.classes, self.score_thr)
        scores = [
            dict(set=name, **one.score(predictions, comparison.score_thr, len(shared[name])))
            for name, one in self.sets.items()
        ]
        findings = dict(
            detections=comparison.detections(),
            thresholds=comparison.thresholds(),
            val=scores[0] if scores else None,
            more_val=scores[1:],
            warnings=[
                f'{val["set"]}: {text}' if scores[1:] else text
                for val in scores
                for text in val['warnings']
            ],
        )
        return findings, comparison.pictures()
