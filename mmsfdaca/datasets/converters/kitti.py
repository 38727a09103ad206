"""KITTI's 2D object benchmark: the cars of `training/image_2` and `training/label_2`."""

from functools import partial
from pathlib import Path

from mmsfdaca.datasets.converters.layout import files_under, find, require_files
from mmsfdaca.datasets.converters.plan import Box, Labels, Plan, Sample, Size
from mmsfdaca.datasets.converters.text import number, read_lines
from mmsfdaca.errors import InputError

_FIELDS = 15
_PUBLISHED: dict = {'train': {'images': 7481, 'car': 'about 28,700'}}


def plan(raw_dir: Path, vans: bool = False) -> Plan:
    images = find(raw_dir, 'training/image_2', 'image_2')
    labels = find(raw_dir, 'training/label_2', 'label_2')
    files = files_under(images, '.png') + files_under(labels, '.txt')
    label_files = [labels / f'{stem}.txt' for stem in sorted({path.stem for path in files})]
    require_files(label_files, "the images' labels")
    samples = [
        Sample(images / f'{path.stem}.png', partial(read_labels, path, vans=vans))
        for path in label_files
    ]
    return Plan('kitti', ['car'], {'train': samples}, _PUBLISHED)


def read_labels(path: Path, size: Size, vans: bool = False) -> Labels:
    cars = ('car', 'van') if vans else ('car',)
    boxes = []
    for place, line in read_lines(path):
        fields = line.split()
        if len(fields) != _FIELDS:
            raise InputError(f'{place} has {len(fields)} fields, where KITTI has {_FIELDS}')
        x1, y1, x2, y2 = (number(field, place) for field in fields[4:8])
        boxes.append(Box('car' if fields[0].lower() in cars else fields[0], x1, y1, x2, y2))
    return Labels(boxes)
