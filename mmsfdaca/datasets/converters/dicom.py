"""Any folder of DICOM files, with a CSV table that has one row a box."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mmsfdaca.datasets.converters.layout import FileIndex, find, images_under
from mmsfdaca.datasets.converters.mammograms import split_by_patient
from mmsfdaca.datasets.converters.plan import Box, Labels, Plan, Sample
from mmsfdaca.datasets.converters.text import number, read_table
from mmsfdaca.datasets.dicom import open_dicom
from mmsfdaca.datasets.images import UnreadableImage, is_dicom, read_header
from mmsfdaca.datasets.progress import with_progress
from mmsfdaca.errors import InputError, some_of

_FILE_COLUMNS = ('file', 'filename', 'path', 'filepath', 'image', 'imagepath', 'imageid')
_CLASS_COLUMNS = ('class', 'classname', 'label', 'category')
_CORNER_COLUMNS = (('x1', 'y1', 'x2', 'y2'), ('xmin', 'ymin', 'xmax', 'ymax'))
_SIZE_COLUMNS = (('x', 'y', 'width', 'height'), ('x', 'y', 'w', 'h'))
_DEFAULT_CLASS = 'lesion'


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
    index = FileIndex(files, raw_dir)
    boxes: defaultdict[Path, list[Box]] = defaultdict(list)
    for place, row in read_table(table, _FILE_COLUMNS):
        boxes[index.find(_cell(row, _FILE_COLUMNS), place)] += _boxes_in(row, place)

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

    notes = []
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


def _cell(row: dict[str, str], names: Sequence[str], default: str = '') -> str:
    return next((row[name] for name in names if name in row), default)


def _boxes_in(row: dict[str, str], place: str) -> list[Box]:
    """The row's box, or none if its coordinates are blank."""
    forms = _CORNER_COLUMNS + _SIZE_COLUMNS
    columns = next((form for form in forms if set(form) <= set(row)), None)
    if columns is None:
        wanted = ' or '.join(','.join(form) for form in forms)
        raise InputError(f'{place}: the table needs the columns {wanted}')
    if all(row[column].lower() in ('', 'na', 'n/a', 'nan', 'null') for column in columns):
        return []
    x1, y1, x2, y2 = (number(row[column], f'{place}, {column}') for column in columns)
    if columns in _SIZE_COLUMNS:
        x2, y2 = x1 + x2, y1 + y2
    if x2 - x1 < 1 or y2 - y1 < 1:
        raise InputError(
            f'{place}: the box is under a pixel across; {",".join(columns)} must be pixels, not '
            'shares of the image, with no thousands separator'
        )
    name = _cell(row, _CLASS_COLUMNS, _DEFAULT_CLASS)
    if not name:
        raise InputError(f'{place}: the box has no class')
    return [Box(name, x1, y1, x2, y2)]
