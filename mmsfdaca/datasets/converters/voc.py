"""Any dataset in Pascal VOC's XML, in VOC's own folders or with each file beside its image."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from mmsfdaca.datasets.converters.layout import (
    files_under,
    find,
    find_if_there,
    images_named,
    images_under,
)
from mmsfdaca.datasets.converters.pairing import Reader, pair_up, samples_of
from mmsfdaca.datasets.converters.plan import Box, Labels, Plan, Sample, Size
from mmsfdaca.datasets.converters.splits import add_splits, usual_split
from mmsfdaca.datasets.converters.text import number, parsing, read_lines
from mmsfdaca.errors import InputError, some_of

_PRESENCE = re.compile(r'\s+(-1|0|1)$')


def read_labels(path: Path, size: Size) -> Labels:
    """VOC counts pixels from 1 and includes both corners. `difficult` objects become crowds."""
    with parsing(path):
        root = ElementTree.parse(path).getroot()
    if root.tag != 'annotation':
        raise InputError(f'{path} is not VOC XML: it starts with <{root.tag}>, not <annotation>')
    boxes = []
    for item in root.findall('object'):
        name = item.findtext('name', '').strip()
        if not name:
            raise InputError(f'{path} has an <object> without a <name>')
        x1, y1, x2, y2 = (
            number(item.findtext(f'bndbox/{edge}', '').strip(), f'{path}, <{edge}>')
            for edge in ('xmin', 'ymin', 'xmax', 'ymax')
        )
        is_difficult = item.findtext('difficult', '').strip().lower() in ('1', 'true')
        boxes.append(Box(name, x1 - 1, y1 - 1, x2, y2, is_difficult))
    width, height = (
        round(number(root.findtext(f'size/{side}', '').strip() or '0', f'{path}, <{side}>'))
        for side in ('width', 'height')
    )
    turns = root.findall("object/attributes/attribute[name='rotation']/value")  # CVAT's
    is_rotated = any(number(turn.text or '0', path) for turn in turns)
    remarks = ['a rotated box was read without its rotation'] * is_rotated
    return Labels(boxes, (width, height) if width and height else None, remarks)


def plan(raw_dir: Path, classes: Sequence[str] | None = None) -> Plan:
    return read_dataset(Plan('voc', classes, {}), raw_dir, read_labels)


def read_dataset(plan: Plan, raw_dir: Path, read: Reader) -> Plan:
    """Split by the lists in `ImageSets/Main` or, with none, by folder names."""
    if find_if_there(raw_dir, 'JPEGImages'):
        images, labels = find(raw_dir, 'JPEGImages'), find(raw_dir, 'Annotations')
    else:
        images = labels = raw_dir
    samples = read_samples(images, labels, read)
    lists = find_if_there(raw_dir, 'ImageSets/Main')
    listed = {
        subset: images_named(rows, list(samples), images)
        for subset, rows in (_read_lists(lists) if lists else {}).items()
    }
    return add_splits(plan, samples, listed, images)


def read_samples(images: Path, labels: Path, read: Reader) -> dict[Path, Sample]:
    """Pair by path or stem, never by `<filename>`, which is often stale."""
    image_files, label_files = images_under(images), files_under(labels, '.xml')
    if not label_files:
        raise InputError(f'looked for VOC .xml files under {labels} and found none')
    label_of = pair_up(image_files, label_files, images)
    if stray := sorted(set(label_files) - set(label_of.values())):
        raise InputError(f'looked under {images} in vain for the images of {some_of(stray, 3)}')
    return samples_of(image_files, label_of, read)


def _read_lists(folder: Path) -> dict[str, list[tuple[str, str]]]:
    """`SUBSET.txt` lists images. `CLASS_SUBSET.txt` adds a flag to each, and is all VoTT writes."""
    plain = {}
    by_class: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for path in files_under(folder, '.txt'):
        rows, subset = read_lines(path), path.stem.rpartition('_')[2]
        if usual_split(path.stem) or not all(_PRESENCE.search(line) for _, line in rows):
            plain[path.stem] = rows
        elif rows and usual_split(subset):
            by_class[subset] += [(place, _PRESENCE.sub('', line)) for place, line in rows]
    return by_class | plain
