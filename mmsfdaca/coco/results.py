"""Writing and reading COCO results: a list with one object for each predicted box."""

from collections import Counter
from collections.abc import Sequence
from itertools import repeat
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mmsfdaca.coco.annotations import Annotations
from mmsfdaca.coco.boxes import Boxes
from mmsfdaca.coco.paths import FileIndex
from mmsfdaca.coco.records import Records, id_key
from mmsfdaca.errors import InputError, some_of
from mmsfdaca.files import PathLike, read_json

Results = PathLike | list[dict]


def as_results(
    boxes: ArrayLike,
    scores: ArrayLike,
    labels: ArrayLike,
    classes: Sequence[str],
    image_id: int | str,
    file_name: str,
    category_ids: Sequence[int | str] | None = None,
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


def read_results(results: Results, truth: Annotations, image_id: str | None = None) -> Annotations:
    """Place results on the annotated images: by name where they carry names, else by id.

    `image_id` says whether that field holds an image's 'id' or its file's 'stem'.
    """
    if isinstance(results, list):
        records = Records(results, 'the results')
    else:
        records = _records(read_json(results), f'the results file {results}')
    if records.has('file_name') and any(image['file_name'] for image in truth.images):
        images = records.positions(
            'file_name', lambda names: locate_by_name(names, truth, records.where)
        )
    else:
        images = records.positions(
            'image_id', lambda ids: locate_by_id(ids, truth, records.where, image_id)
        )
    classes, labels = _name_classes(records, truth)
    none_ignored = np.zeros(len(images), bool)
    boxes = Boxes(images, labels, records.corners(), records.numbers('score'), none_ignored)
    return Annotations(records.where, truth.images, classes, boxes)


def _records(content: Any, where: str) -> Records:
    """A whole COCO file has ids of its own, so its boxes get the names that these stand for."""
    if not isinstance(content, dict):
        return Records(content, where)
    records = Records(content.get('annotations'), where)
    for section, id_field, own_field, field in (
        ('images', 'image_id', 'file_name', 'file_name'),
        ('categories', 'category_id', 'name', 'category_name'),
    ):
        listed = Records(content.get(section) or [], f'"{section}" of {where}')
        if listed.has(own_field):
            names = dict(zip(listed.ids(), listed.column(own_field)))
            for entry, value in zip(records.entries, records.column(id_field)):
                entry[field] = names.get(id_key(value))
    return records


def locate_by_name(names: list[str], truth: Annotations, where: str) -> list[int]:
    """The position of each file name among the annotated images."""
    found = FileIndex(image['file_name'] for image in truth.images).locate(names, repeat(where))
    return _complete(found, names, f'{where}: {truth.source} has no image with the file_name')


def locate_by_id(ids: list, truth: Annotations, where: str, meaning: str | None) -> list[int]:
    """The position of each image id, which for Ultralytics is the stem of the image's file."""
    keys = {
        'id': [id_key(image['id']) for image in truth.images],
        'stem': [id_key(PurePosixPath(image['file_name']).stem) for image in truth.images],
    }
    readings = []
    for name in [meaning] if meaning else keys:
        counts = Counter(keys[name])
        positions = {key: at for at, key in enumerate(keys[name]) if counts[key] == 1}
        readings.append([positions.get(id_key(value), -1) for value in ids])
    if len({tuple(found) for found in readings if -1 not in found}) > 1:
        value, *both = next(row for row in zip(ids, *readings) if row[1] != row[2])
        by_id, by_stem = (truth.images[position]['file_name'] for position in both)
        raise InputError(
            f'{where}: image_id {value} is the id of {by_id} but the stem of {by_stem}; '
            'pass --image-id id, or --image-id stem for results from Ultralytics'
        )
    found = min(readings, key=lambda found: found.count(-1))
    return _complete(found, ids, f'{where}: {truth.source} has no image with the image_id')


def _complete(positions: list[int], values: list, complaint: str) -> list[int]:
    if unknown := [value for value, position in zip(values, positions) if position < 0]:
        raise InputError(f'{complaint} {some_of(unknown)}')
    return positions


def _name_classes(records: Records, truth: Annotations) -> tuple[list[str], np.ndarray]:
    field = 'category_name' if records.has('category_name') else 'category_id'
    values = list(dict.fromkeys(map(str, records.column(field))))
    labels = records.positions(field, lambda distinct: range(len(distinct)))
    if field == 'category_name':
        return values, labels
    ids, known = [id_key(value) for value in values], truth.class_of_id
    starts_lower = '0' in ids and '0' not in known
    starts_higher = '0' in known and '0' not in ids and set(ids) - set(known) == {str(len(known))}
    if starts_lower or starts_higher:
        raise InputError(
            f'{records.where}: category ids start at {int(starts_higher)}, but those of '
            f'{truth.source} do not, so every class may be off by one; renumber them or add '
            '"category_name"'
        )
    return [known.get(key, f'id {key}') for key in ids], labels
