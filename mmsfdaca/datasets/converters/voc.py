"""Any dataset in Pascal VOC's XML, in VOC's own folders or with each file beside its image."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from mmsfdaca.datasets.converters.layout import (
    FileIndex,
    files_under,
    find,
    find_if_there,
    images_under,
    splits_by_folder,
)
from mmsfdaca.datasets.converters.plan import Box, Labels, Plan, Sample, Size
from mmsfdaca.datasets.converters.text import number, parsing, read_lines
from mmsfdaca.errors import InputError

UNLABELLED = Labels(remarks=['there is no label file, so no box was written'])

Reader = Callable[[Path, Size], Labels]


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
    return Labels(boxes, drawn_on=(width, height) if width and height else None)


def plan(raw_dir: Path, classes: Sequence[str] | None = None) -> Plan:
    return Plan('voc', classes, read_splits(raw_dir, read_labels))


def read_splits(raw_dir: Path, read: Reader) -> dict[str, list[Sample]]:
    """Split by the lists in `ImageSets/Main` or, with none, by folder names."""
    if find_if_there(raw_dir, 'JPEGImages'):
        images, labels = find(raw_dir, 'JPEGImages'), find(raw_dir, 'Annotations')
    else:
        images = labels = raw_dir
    samples = {sample.image: sample for sample in pair_up(images, labels, read)}
    index = FileIndex(samples, images)
    splits = {
        split: [samples[index.find(line, place)] for place, line in read_lines(path)]
        for split in ('train', 'val', 'trainval', 'test')
        if (path := find_if_there(raw_dir, f'ImageSets/Main/{split}.txt'))
    }
    listed = {split: members for split, members in splits.items() if members}
    return listed or splits_by_folder(list(samples.values()), images)


def pair_up(images: Path, labels: Path, read: Reader) -> list[Sample]:
    """Pair by path or stem, never by `<filename>`, which is often stale."""
    image_files, label_files = images_under(images), files_under(labels, '.xml')
    if not label_files:
        raise InputError(f'looked for VOC .xml files under {labels} and found none')
    index = FileIndex(image_files, images)
    label_of: dict[Path, Path] = {}
    for path in label_files:
        name = path.relative_to(labels).with_suffix('').as_posix()
        image = index.find(name if name in index else path.stem, path)
        if label_of.setdefault(image, path) != path:
            raise InputError(f'both {label_of[image]} and {path} label {image}')
    return [
        Sample(image, partial(read, label_of[image]) if image in label_of else UNLABELLED)
        for image in image_files
    ]
