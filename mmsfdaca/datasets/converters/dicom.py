"""Any folder of DICOM files, with a CSV table that has one row a box."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mmsfdaca.datasets.converters.box_table import read_boxes
from mmsfdaca.datasets.converters.layout import find, images_named, images_under
from mmsfdaca.datasets.converters.mammograms import split_by_patient
from mmsfdaca.datasets.converters.plan import Box, Labels, Plan, Sample
from mmsfdaca.datasets.dicom import open_dicom
from mmsfdaca.datasets.images import UnreadableImage, is_dicom, read_header
from mmsfdaca.datasets.progress import with_progress
from mmsfdaca.errors import InputError, some_of


def plan(
    raw_dir: Path,
    labels: Path | None = None,
    classes: Sequence[str] | None = None,
    val_share: float = 0.2,
    seed: int = 0,
) -> Plan:
    table = labels or find(raw_dir, '*.csv', hint='name the table of boxes with --labels')
    files = [path for path in images_under(raw_dir) if _is_meant_as_dicom(path)]
    if not files:
        raise InputError(f'looked for DICOM files under {raw_dir} and found none')
    notes: list[str] = []
    rows = read_boxes(table, notes)
    boxes: defaultdict[Path, list[Box]] = defaultdict(list)
    for path, (*_, found) in zip(images_named([row[:2] for row in rows], files, raw_dir), rows):
        boxes[path] += found

    samples, skipped, nameless = [], [], []
    for path in with_progress(files, 'Reading headers', len(files)):
        try:
            read_header(path)
        except UnreadableImage as error:
            if path in boxes:
                raise
            skipped.append(error)  # exports hold reports and presentation states too
            continue
        header = open_dicom(path)
        if not header.get('PatientID'):
            nameless.append(path)
        patient = header.get('PatientID') or header.get('StudyInstanceUID')
        patient = str(patient or path.relative_to(raw_dir))
        samples.append(Sample(path, Labels(boxes.get(path, ())), patient))

    if omitted := len(samples) - len(boxes):
        notes.append(f'{omitted} image(s) are not in the table, and were kept as having no box')
    if skipped:
        notes.append(f'Skipped {len(skipped)} file(s) that the table omits: {some_of(skipped)}')
    if nameless:
        notes.append(
            f'{len(nameless)} file(s) have no PatientID and were grouped by study, so a patient '
            f'may be in two splits: {some_of(nameless, 3)}'
        )
    return Plan('dicom', classes, split_by_patient(samples, val_share, seed), notes=notes)


def _is_meant_as_dicom(path: Path) -> bool:
    return path.suffix.lower() in ('.dcm', '.dicom') or is_dicom(path)
