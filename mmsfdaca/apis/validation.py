"""`adapt --val`: a labelled set that is checked before the run and scored after it."""

import hashlib
import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from mmengine.dist import get_dist_info

from mmsfdaca.apis.inputs import Inputs
from mmsfdaca.apis.predictions import Predictions
from mmsfdaca.coco import Annotations, read_annotations, read_results
from mmsfdaca.coco.names import locate_classes
from mmsfdaca.datasets.images import read_image
from mmsfdaca.datasets.listing import ListedImage, list_images
from mmsfdaca.datasets.progress import with_progress
from mmsfdaca.detectors import SavedDetector
from mmsfdaca.errors import InputError
from mmsfdaca.evaluation.average_precision import APOptions, AveragePrecision
from mmsfdaca.evaluation.bootstrap import VERDICT_DRAWS, Bootstrap
from mmsfdaca.evaluation.classification import Classification, ClassificationOptions
from mmsfdaca.evaluation.coco_ap import CocoAP
from mmsfdaca.evaluation.eval_set import EvalSet, make_eval_set
from mmsfdaca.evaluation.froc import FROC, FROCOptions
from mmsfdaca.evaluation.groups import group_images
from mmsfdaca.evaluation.measure import Measure
from mmsfdaca.evaluation.summary import summarise
from mmsfdaca.evaluation.thresholds import operating_points
from mmsfdaca.files import PathLike
from mmsfdaca.report.verdict import judge


class Validation:
    """Refuses a set that could not be scored. `trained_on` holds digests from `pixels_of`."""

    def __init__(
        self,
        source: SavedDetector,
        path: Path,
        inputs: Inputs,
        class_map: Mapping[str, str] | None,
        trained_on: Collection[bytes],
    ) -> None:
        self.source, self.class_map = source, class_map
        annotations, listed = read_annotations(path), _locate(path, inputs)
        self.read: list[PathLike] = [path, *(image.img_path for image in listed)]
        self.dataset = source.dataset(listed, skip_unreadable=False)
        self.kept = [
            at
            for at, image in enumerate(listed)
            if not (trained_on and pixels_of(image.img_path) in trained_on)
        ]
        if not self.kept:
            raise InputError(f'every image of {path} is in --labelled too, so none could be scored')
        self.images = [listed[at] for at in self.kept]
        self.paths = [image.img_path for image in self.images]
        self.annotations = _with_images(annotations, self.kept)
        self._eval_set([])

    def predict(self, predictions: Predictions) -> None:
        rank, ranks = get_dist_info()
        own = self.kept[rank::ranks]
        list(with_progress(predictions.predict(self.dataset, own), 'Scoring', len(own)))
        predictions.pool()

    def score(self, predictions: Predictions, score_thr: float, adapted_on: int) -> dict:
        """What `evaluate --against` gives, with a verdict, thresholds and further warnings."""
        before, after = (
            self._eval_set(
                [
                    dict(box, file_name=image.file_name, image_id=image.img_id)
                    for image, found in zip(self.images, run)
                    for box in found.results
                ]
            )
            for run in zip(*(predictions[path] for path in self.paths))
        )
        groups, total = group_images(self.annotations.images), len(self.dataset)
        runs = dict(adapted=_measures(after), source=_measures(before))
        scores = summarise(runs, Bootstrap(groups, VERDICT_DRAWS, seed=0))
        # Most sets have a box in every image, and their verdict does not rest on AUC.
        about_auc = runs['adapted'][-1].warnings()
        warnings = [text for text in scores['warnings'] if text not in about_auc]
        if left_out := total - len(self.kept):
            warnings.append(
                f'{left_out} of the {total} images of --val were trained on with --labelled, and '
                'so are left out of the score'
            )
        if adapted_on:
            warnings.append(
                f'{adapted_on} of the {len(self.kept)} labelled images were also adapted on, '
                'without their labels, so new images may gain less'
            )
        thresholds = dict(
            before=operating_points(before, score_thr), after=operating_points(after, score_thr)
        )
        return scores | dict(
            verdict=judge(scores), drawn_by=groups.unit, thresholds=thresholds, warnings=warnings
        )

    def _eval_set(self, results: list[dict]) -> EvalSet:
        found, classes = read_results(results, self.annotations), list(self.source.classes)
        # With all the detector's classes, whichever it found, both runs give the same warnings.
        boxes = found.boxes.relabelled(locate_classes(found.classes, classes))
        found = replace(found, classes=classes, boxes=boxes)
        return make_eval_set(self.annotations, found, None, self.class_map, classes)


def pixels_of(path: PathLike) -> bytes:
    """A digest that an image keeps when it is saved again without loss, as `pick` may do."""
    return hashlib.sha256(read_image(path).tobytes()).digest()


def _with_images(annotations: Annotations, kept: list[int]) -> Annotations:
    """Only the images at these positions, given in rising order."""
    boxes = annotations.boxes[np.isin(annotations.boxes.images, kept)]
    boxes = replace(boxes, images=np.searchsorted(kept, boxes.images))
    return replace(annotations, images=[annotations.images[at] for at in kept], boxes=boxes)


def _measures(eval_set: EvalSet) -> list[Measure]:
    return [
        AveragePrecision(eval_set, APOptions()),
        AveragePrecision(eval_set, APOptions(iou=None)),
        CocoAP(eval_set),
        FROC(eval_set, FROCOptions()),
        Classification(eval_set, ClassificationOptions()),
    ]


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
