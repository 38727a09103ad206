"""Cityscapes: `leftImg8bit` and `gtFine`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from scipy.ndimage import find_objects

from mmsfdaca.datasets.converters.layout import files_under, find, require_files
from mmsfdaca.datasets.converters.plan import Box, Labels, Plan, Sample, Size
from mmsfdaca.datasets.converters.text import parsing
from mmsfdaca.datasets.images import read_stored_values
from mmsfdaca.errors import InputError
from mmsfdaca.files import read_json

CLASSES = ('person', 'rider', 'car', 'truck', 'bus', 'train', 'motorcycle', 'bicycle')
IMAGE_COUNTS = {'train': 2975, 'val': 500}
SPLITS = tuple(IMAGE_COUNTS)
# From the Mask R-CNN paper.
TRAIN_BOXES = dict(zip(CLASSES, ('17.9k', '1.8k', '26.9k', '0.5k', '0.4k', '0.2k', '0.7k', '3.7k')))
_NAMES = dict(zip((24, 25, 26, 27, 28, 31, 32, 33), CLASSES)) | {29: 'caravan', 30: 'trailer'}


def plan(raw_dir: Path, polygons: bool = False, splits: Sequence[str] = SPLITS) -> Plan:
    found = {}
    for split in splits:
        images, labels = find(raw_dir, f'leftImg8bit/{split}'), find(raw_dir, f'gtFine/{split}')
        found[split] = pair_up(images, '_leftImg8bit.png', labels, polygons)
    return Plan('cityscapes', CLASSES, found, published())


def published(copies: int = 1) -> dict[str, dict[str, int | str]]:
    counts: dict[str, dict[str, int | str]] = {
        split: {'images': images * copies} for split, images in IMAGE_COUNTS.items()
    }
    if copies == 1:
        counts['train'].update(TRAIN_BOXES)
    return counts


def pair_up(images: Path, image_ending: str, labels: Path, polygons: bool) -> list[Sample]:
    """Pair one split's images and label files by city and stem; neither may lack the other."""
    label_ending = '_gtFine_polygons.json' if polygons else '_gtFine_instanceIds.png'
    stems = sorted(_stems(images, image_ending) | _stems(labels, label_ending))
    if not stems:
        raise InputError(f'looked for CITY/*{image_ending} in {images} and found none')
    require_files((images / f'{stem}{image_ending}' for stem in stems), 'the labelled images')
    require_files((labels / f'{stem}{label_ending}' for stem in stems), "the images' labels")
    read = read_polygons if polygons else read_instances
    return [
        Sample(images / f'{stem}{image_ending}', partial(read, labels / f'{stem}{label_ending}'))
        for stem in stems
    ]


def _stems(folder: Path, ending: str) -> set[str]:
    return {str(path.relative_to(folder))[: -len(ending)] for path in files_under(folder, ending)}


def read_instances(path: Path, size: Size) -> Labels:
    """Bound each instance's visible pixels. An id is class x 1000 + serial, or a crowd's class."""
    ids = read_stored_values(path)
    if ids.dtype != np.uint16 or ids.ndim != 2:
        raise InputError(f'{path} is not a 16-bit map of instance ids; unpack gtFine again')
    boxes = []
    for value, extent in enumerate(find_objects(ids), start=1):
        crowd = value < 1000
        if extent and (name := _NAMES.get(value if crowd else value // 1000)):
            rows, columns = extent
            boxes.append(Box(name, columns.start, rows.start, columns.stop, rows.stop, crowd))
    return Labels(boxes, drawn_on=(ids.shape[1], ids.shape[0]))


def read_polygons(path: Path, size: Size) -> Labels:
    """Bound each whole outline, hidden parts included."""
    content = read_json(path)
    boxes = []
    with parsing(path):
        for item in content['objects']:
            name = item['label'].removesuffix('group')
            if name in _NAMES.values() and not item.get('deleted'):
                box, crowd = Box.around(name, item['polygon']), name != item['label']
                # The points are pixels, so the box ends on the far side of the last one.
                boxes.append(box._replace(x2=box.x2 + 1, y2=box.y2 + 1, crowd=crowd))
        return Labels(boxes, drawn_on=(content['imgWidth'], content['imgHeight']))
