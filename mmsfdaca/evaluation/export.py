"""The FROC and ROC curves, and what became of each lesion, as CSV."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mmsfdaca.evaluation.classification import Classification
from mmsfdaca.evaluation.froc import FROC
from mmsfdaca.evaluation.measure import Measure
from mmsfdaca.files import PathLike, replacing

CSV_NAMES = ('froc.csv', 'roc.csv', 'lesions.csv')


def export_csv(folder: PathLike, measures: Sequence[Measure]) -> None:
    froc = next(one for one in measures if isinstance(one, FROC))
    roc = next(one for one in measures if isinstance(one, Classification))
    froc_file, roc_file, lesion_file = (Path(folder, name) for name in CSV_NAMES)
    write_csv(froc_file, ['threshold', 'false_positives_per_image', 'sensitivity'], _points(froc))
    write_csv(roc_file, ['threshold', 'false_positive_rate', 'true_positive_rate'], _points(roc))
    header = ['image_id', 'file_name', 'class', 'x', 'y', 'width', 'height', 'found', 'score']
    write_csv(lesion_file, header, _lesions(froc))


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Sequence]) -> None:
    with (
        replacing(path) as draft,
        draft.open('w', encoding='utf-8', errors='backslashreplace', newline='') as file,
    ):
        csv.writer(file).writerows(map(_cell, row) for row in (header, *rows))


def _cell(value: object) -> object:
    """Leave NaN blank, and keep a spreadsheet from running text as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(('=', '+', '-', '@')):
        return f"'{value}"
    return value if value == value else ''


def _points(measure: FROC | Classification) -> Iterator[tuple]:
    columns = measure.sweep.thresholds, *measure.curve(measure.unit_weights)
    return zip(*(column.tolist() for column in columns))


def _lesions(froc: FROC) -> Iterator[list]:
    eval_set, truth = froc.eval_set, froc.eval_set.truth
    for row, finder in enumerate(froc.matches.finders):
        image = eval_set.images[truth.images[row]]
        x1, y1, x2, y2 = truth.corners[row].tolist()
        yield [
            image['id'],
            image['file_name'],
            eval_set.classes[truth.labels[row]],
            *(round(value, 6) for value in (x1, y1, x2 - x1, y2 - y1)),
            int(finder >= 0),
            eval_set.predictions.scores[finder].item() if finder >= 0 else '',
        ]
