"""Writing and reading COCO results: a list with one object for each predicted box."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mmsfdaca.coco.annotations import Annotations
from mmsfdaca.coco.boxes import Boxes
from mmsfdaca.coco.names import locate_files
from mmsfdaca.coco.records import Records, id_key
from mmsfdaca.errors import InputError, some_of
from mmsfdaca.files import PathLike, read_json

Results = PathLike | list[dict]


@dataclass(frozen=True)
class Predictions:
    classes: list[str]  # what the labels stand for, in the model's own words
    boxes: Boxes  # on the images of some annotations


def as_results(
    boxes: ArrayLike,
    scores: ArrayLike,
    labels: ArrayLike,
    classes: Sequence[str],
    image_id: int | str,
    file_name: str,
    category_ids: Sequence[int] | None = None,
) -> list[dict]:
    """One image's predictions (x1, y1, x2, y2 boxes) as COCO results.

    Categories are numbered from 1 unless `category_ids` gives an id for each class. JSON cannot
    hold a box or score that is not finite, so such a prediction is left out.
    """
    rows = np.column_stack([np.asarray(boxes, float).reshape(-1, 4), np.asarray(scores, float)])
    finite = np.isfinite(rows).all(axis=1)
    return [
        {
            'image_id': image_id,
            'category_id': category_ids[label] if category_ids else label + 1,
            'bbox': [x1, y1, max(x2 - x1, 0.0), max(y2 - y1, 0.0)],
            'score': score,
            'file_name': file_name,
            'category_name': classes[label],
        }
        for (x1, y1, x2, y2, score), label in zip(
            rows[finite].tolist(), np.asarray(labels, int)[finite].tolist()
        )
    ]


def read_results(results: Results, annotations: Annotations) -> Predictions:
    """Place results on the annotated images: by name where they carry names, else by id."""
    if isinstance(results, list):
        records = Records(results, 'the results')
    else:
        records = Records(read_json(results), f'the results file {results}')
    images = _locate_images(records, annotations)
    classes, labels = _name_classes(records, annotations)
    none_ignored = np.zeros(len(images), bool)
    boxes = Boxes(images, labels, records.corners(), records.numbers('score'), none_ignored)
    return Predictions(classes, boxes)


def _locate_images(records: Records, annotations: Annotations) -> np.ndarray:
    file_names = [image['file_name'] for image in annotations.images]
    by_name = any(file_names) and records.has('file_name')
    field = 'file_name' if by_name else 'image_id'

    def locate(values: list[str]) -> list[int]:
        found = locate_files(values, file_names) if by_name else annotations.locate_ids(values)
        if unknown := [value for value, position in zip(values, found) if position < 0]:
            raise InputError(
                f'{records.where}: {annotations.source} has no image with the {field} '
                + some_of(unknown)
            )
        return found

    return records.positions(field, locate)


def _name_classes(records: Records, annotations: Annotations) -> tuple[list[str], np.ndarray]:
    values: list[str] = []

    def number(distinct: list[str]) -> range:
        values.extend(distinct)
        return range(len(distinct))

    if records.has('category_name'):
        return values, records.positions('category_name', number)
    labels = records.positions('category_id', number)
    ids = [id_key(value) for value in values]
    if '0' in ids and '0' not in annotations.class_of_id:
        raise InputError(
            f'{records.where}: category ids start at 0, but those of {annotations.source} do not, '
            'so every class may be off by one; renumber them or add "category_name"'
        )
    return [annotations.class_of_id.get(key, f'id {key}') for key in ids], labels
