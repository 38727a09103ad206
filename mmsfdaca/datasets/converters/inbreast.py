"""INbreast: `AllDICOMs`, with boxes from `AllXML` and `INbreast.csv` or from Ribli's table."""

import plistlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mmsfdaca.datasets.converters.layout import files_under, find, require_files
from mmsfdaca.datasets.converters.mammograms import (
    MALIGNANT,
    patient_in,
    person,
    read_voc_release,
    split_by_patient,
)
from mmsfdaca.datasets.converters.plan import Box, Labels, Plan, Sample
from mmsfdaca.datasets.converters.text import number, parsing, read_table
from mmsfdaca.errors import InputError, some_of

_PATIENT = r'^\d+_([0-9a-zA-Z]+)_MG_'
_PUBLISHED = {'train': {'images': 286}, 'all': {'images': 410, MALIGNANT: 91}}
# Lone calcifications are left out: there are thousands, nearly all benign, in images of any grade.
_LESIONS = {
    *('mass', 'cluster', 'distortion', 'asymmetry', 'assymetry'),
    *('spiculated region', 'espiculated region'),
}


def plan(raw_dir: Path, labels: Path | None = None, val_share: float = 0.3, seed: int = 0) -> Plan:
    if not labels and (release := read_voc_release('inbreast', raw_dir, _PATIENT)):
        return replace(release, splits=_keeping_listed_train(release.splits), published=_PUBLISHED)
    samples = _samples(raw_dir, labels)
    splits = split_by_patient(samples, val_share, seed)
    notes = [] if labels else ["The published boxes are Ribli's; pass that table with --labels"]
    return Plan('inbreast', [MALIGNANT], splits | {'all': samples}, _PUBLISHED, notes=notes)


def _keeping_listed_train(listed: dict[str, list[Sample]]) -> dict[str, list[Sample]]:
    """The VOC copy tests on its training images too, so `val` takes only the other patients."""
    train = listed.get('train', [])
    everything = [sample for samples in listed.values() for sample in samples]
    trained_on = set(map(person, train))
    val = [sample for sample in everything if person(sample) not in trained_on]
    return {'train': train, **({'val': val} if val else {}), 'all': everything}


def _samples(raw_dir: Path, table: Path | None) -> list[Sample]:
    folder = find(raw_dir, 'AllDICOMs')
    images = {_image_id(path.name): path for path in files_under(folder, '.dcm')}
    if odd := [path.name for path in images.values() if not patient_in(path.name, _PATIENT)]:
        raise InputError(f'expected names like ID_PATIENT_MG_*.dcm in {folder}: {some_of(odd)}')
    labels = read_box_table(table) if table else _labels_by_grade(raw_dir, list(images))
    if missing := sorted(set(labels) - set(images)):
        raise InputError(
            f'looked for ID_*.dcm in {folder} and missed {len(missing)}: {some_of(missing)}'
        )
    return [
        Sample(path, labels.get(image_id, Labels()), patient_in(path.name, _PATIENT), image_id)
        for image_id, path in images.items()
    ]


def _image_id(file_name: str) -> str:
    return file_name.split('_')[0]


def read_box_table(path: Path) -> dict[str, Labels]:
    boxes = defaultdict(list)
    for place, row in read_table(path, 'fn', 'x0', 'x1', 'y0', 'y1'):
        x1, y1, x2, y2 = (number(row[column], place) for column in ('x0', 'y0', 'x1', 'y1'))
        boxes[_image_id(row['fn'])].append(Box(MALIGNANT, x1, y1, x2, y2))
    return {image_id: Labels(found) for image_id, found in boxes.items()}


def read_grades(path: Path) -> dict[str, int]:
    """Each image's BI-RADS grade, with 4a, 4b and 4c as 4."""
    grades = {}
    for place, row in read_table(path, 'filename', 'birads'):
        if row['filename']:  # the spreadsheet ends in a row of totals
            image_id = str(round(number(row['filename'], place)))
            grades[image_id] = round(number(row['birads'].lower().rstrip('abc'), place))
    return grades


def read_lesions(path: Path) -> list[Box]:
    with parsing(path):
        regions = plistlib.loads(path.read_bytes())['Images'][0]['ROIs']
        return [
            Box.around(MALIGNANT, (_point(text, path) for text in region['Point_px']))
            for region in regions
            if region.get('Name', '').strip().lower() in _LESIONS and region['Point_px']
        ]


def _point(text: str, path: Path) -> list[float]:
    return [number(value.strip(), path) for value in text.strip().strip('()').split(',')]


def _labels_by_grade(raw_dir: Path, image_ids: Sequence[str]) -> dict[str, Labels]:
    """There is no biopsy column, so the lesions of an image graded 4 to 6 count as malignant."""
    table, outlines = find(raw_dir, 'INbreast.csv'), find(raw_dir, 'AllXML')
    grades = read_grades(table)
    if ungraded := [image_id for image_id in image_ids if image_id not in grades]:
        raise InputError(f'{table} has no row for the image(s) {some_of(ungraded)}')
    files = {name: outlines / f'{name}.xml' for name, grade in grades.items() if grade >= 4}
    require_files(files.values(), 'the outlines of images graded 4 to 6')
    labels = dict.fromkeys(grades, Labels())
    for image_id, path in files.items():
        boxes = read_lesions(path)
        remarks = [] if boxes else ['graded 4 to 6 no lesion is outlined, so no box was written']
        labels[image_id] = Labels(boxes, remarks=remarks)
    return labels
