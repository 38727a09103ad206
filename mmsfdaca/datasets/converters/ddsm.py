"""CBIS-DDSM, from TCIA's DICOM or the JPEG copy: the four case tables, mammograms and masks."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mmsfdaca.datasets.converters.layout import find, images_under
from mmsfdaca.datasets.converters.mammograms import (
    MALIGNANT,
    keep_patients_apart,
    read_voc_release,
)
from mmsfdaca.datasets.converters.plan import Box, Labels, Plan, Sample, Size
from mmsfdaca.datasets.converters.text import read_table
from mmsfdaca.datasets.images import read_header, read_stored_values
from mmsfdaca.errors import InputError

_SPLITS = {'train': 'train', 'test': 'val'}
_PUBLISHED: dict[str, dict[str, int | str]] = {
    'train': {'images': '2,458 at most', MALIGNANT: 1181},
    'val': {'images': '645 at most', MALIGNANT: 276},
}
_VIEW_COLUMNS = ('patientid', 'leftorrightbreast', 'imageview')
_PATH_COLUMNS = ('imagefilepath', 'roimaskfilepath', 'croppedimagefilepath')
_PATHOLOGIES = ('MALIGNANT', 'BENIGN', 'BENIGN_WITHOUT_CALLBACK')


class Lesion(NamedTuple):
    place: str
    patient: str
    view: str
    is_malignant: bool
    image: str
    mask_and_crop: list[str]


def plan(raw_dir: Path, lesions: Sequence[str] = ('mass', 'calc')) -> Plan:
    if release := read_voc_release('ddsm', raw_dir, r'(P_\d{5}|[A-D]_\d{4})'):
        return keep_patients_apart(release)
    views: defaultdict[str, list[Lesion]] = defaultdict(list)
    split_of = {}
    for part, split in _SPLITS.items():  # test comes last, so it wins a view that is in both
        for kind in lesions:
            for lesion in read_cases(find(raw_dir, f'{kind}_case_description_{part}_set.csv')):
                views[lesion.view].append(lesion)
                split_of[lesion.view] = split

    series = _SeriesIndex(raw_dir)
    found: dict[str, list[Sample]] = {split: [] for split in _SPLITS.values()}
    for view, rows in views.items():
        image = series.files([rows[0].image], rows[0].place)[0]
        masks = [series.files(row.mask_and_crop, row.place) for row in rows if row.is_malignant]
        sample = Sample(image, partial(_bound_masks, masks), rows[0].patient, view)
        found[split_of[view]].append(sample)
    published = _PUBLISHED if {'mass', 'calc'} <= set(lesions) else {}
    notes = ['CBIS-DDSM has no normal cases: an image without a box holds a benign lesion']
    return keep_patients_apart(Plan('ddsm', [MALIGNANT], found, published, notes=notes))


def read_cases(path: Path) -> list[Lesion]:
    lesions = []
    for place, row in read_table(path, *_VIEW_COLUMNS, 'pathology', *_PATH_COLUMNS):
        pathology = row['pathology'].upper()
        if pathology not in _PATHOLOGIES:
            raise InputError(f'{place}: the pathology {pathology!r} is none of {_PATHOLOGIES}')
        patient, side, view = (row[column].upper() for column in _VIEW_COLUMNS)
        name = f'{patient}_{side}_{view}'
        if not name.isidentifier():  # it becomes a file name
            raise InputError(f'{place}: expected a view like P_00001_LEFT_CC, found {name!r}')
        image, *others = (row[column] for column in _PATH_COLUMNS)
        lesions.append(Lesion(place, patient, name, pathology == 'MALIGNANT', image, others))
    return lesions


class _SeriesIndex:
    """No download has the tables' paths, but each keeps the series UID or the case folder."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._inside = defaultdict(list)
        for path in images_under(root):
            for folder in path.relative_to(root).parts[:-1]:
                self._inside[folder].append(path)

    def files(self, listed: Sequence[str], place: str) -> list[Path]:
        """The files that paths of the form CASE/STUDY/SERIES/FILE may mean."""
        found: set[Path] = set()
        for path in listed:
            folders = path.replace('\\', '/').split('/')[:-1] or ['']
            found.update(self._inside.get(folders[-1]) or self._inside.get(folders[0]) or ())
        if not found:
            raise InputError(
                f'{place}: looked under {self.root} for images in a folder named as the case or '
                f'the series of {listed[0]}, and found none'
            )
        return sorted(found)


def _bound_masks(lesions: list[list[Path]], size: Size) -> Labels:
    boxes, remarks = [], []
    for candidates in lesions:
        mask = _mask_among(candidates, size)
        if mask is None:
            remarks.append('a malignant lesion has no usable mask, so its box is missing')
            continue
        height, width = mask.shape
        if (width, height) != size:
            remarks.append('a mask of another size was scaled to its mammogram')
        x, y, across, down = cv2.boundingRect(mask.astype(np.uint8))
        box = Box(MALIGNANT, x, y, x + across, y + down)
        boxes.append(box.scaled(size[0] / width, size[1] / height))
    return Labels(boxes, remarks=remarks)


def _mask_among(candidates: list[Path], size: Size) -> np.ndarray | None:
    """Masks and crops are often swapped. The mask is the two-valued one of about the right size."""
    for path in candidates:
        width, height, _ = read_header(path)
        if 2 * width >= size[0] and 2 * height >= size[1]:
            values = np.atleast_3d(read_stored_values(path))[..., 0]
            peak = int(values.max())
            # JPEG blurs a mask's edge, so allow a few values in between.
            is_two_valued = np.mean((values > peak // 4) & (values < peak - peak // 4)) < 0.02
            if peak and is_two_valued:
                return values > peak // 2
    return None
