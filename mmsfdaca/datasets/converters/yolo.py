"""Any dataset in YOLO's text form, with a `data.yaml` or a list of class names."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from mmsfdaca.datasets.converters.layout import find, find_if_there, images_under, splits_by_folder
from mmsfdaca.datasets.converters.plan import Box, Labels, Plan, Sample, Size
from mmsfdaca.datasets.converters.text import number, parsing, read_lines, read_text
from mmsfdaca.datasets.converters.voc import UNLABELLED
from mmsfdaca.errors import InputError

_SETTINGS = ('data.yaml', 'dataset.yaml', '*.yaml', '*.yml')
_NAME_LISTS = ('classes.txt', '*.names')


def plan(raw_dir: Path, classes: Sequence[str] | None = None) -> Plan:
    path = find_if_there(raw_dir, *_SETTINGS)
    settings: dict[str, Any] = {}
    images = {}
    if path:
        with parsing(path):
            settings = dict(yaml.safe_load(read_text(path)))
            classes = classes or _names_in(settings)
            images = {
                split: _listed_images(settings[split], path, settings.get('path') or '')
                for split in ('train', 'val', 'test')
                if settings.get(split)
            }
    if 'kpt_shape' in settings:
        raise InputError(f'{path} describes a pose dataset; only boxes and outlines are read')
    if not classes:
        names = find(raw_dir, *_NAME_LISTS, hint='add a data.yaml, or pass --classes')
        classes = [line for _, line in read_lines(names)]

    sample = partial(_sample, classes=classes)
    splits = {split: list(map(sample, paths)) for split, paths in images.items()}
    splits = splits or splits_by_folder(list(map(sample, images_under(raw_dir))), raw_dir)
    if all(sample.labels is UNLABELLED for samples in splits.values() for sample in samples):
        raise InputError(
            f'looked in {raw_dir} for images with a NAME.txt beside them, or in a `labels` folder '
            'that mirrors `images`, and found none'
        )
    return Plan('yolo', list(dict.fromkeys(classes)), splits)


def read_labels(path: Path, size: Size, classes: Sequence[str]) -> Labels:
    """A line is a class number, then a centre and size or an outline, as shares of the image."""
    boxes = []
    for place, line in read_lines(path):
        index, *values = (number(field, place) for field in line.split())
        if index not in range(len(classes)):
            raise InputError(f'{place}: class {index:g} is not among the {len(classes)} names')
        if len(values) < 4 or len(values) % 2:
            raise InputError(f'{place} has {len(values)} coordinates: neither a box nor an outline')
        if max(values) > 2:
            raise InputError(f'{place}: coordinates must be shares of the image, not pixels')
        name = classes[int(index)]
        if len(values) == 4:
            x, y, width, height = values
            box = Box(name, x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        else:
            box = Box.around(name, zip(values[::2], values[1::2]))
        boxes.append(box.scaled(*size))
    return Labels(boxes)


def _names_in(settings: dict[str, Any]) -> list[str]:
    names = settings.get('names') or []
    if isinstance(names, str):
        raise ValueError('`names` must be a list or a mapping')
    if isinstance(names, dict):
        by_number = {int(key): name for key, name in names.items()}
        names = [by_number[index] for index in range(len(names))]
    return [str(name) for name in names]


def _listed_images(entries: str | list[str], settings: Path, base: str) -> list[Path]:
    """A split is one or more folders, or text files that list images."""
    images = []
    for entry in [entries] if isinstance(entries, str) else entries:
        entry = entry.replace('\\', '/')
        # `path` often names the author's own disk, and Roboflow writes a `../` too many.
        folder = settings.parent
        guesses = [folder / entry.removeprefix('../'), folder / base / entry, folder / entry]
        source = next((guess for guess in guesses if guess.exists()), None)
        if source is None:
            raise InputError(f'{settings} names {entry}; looked for it at {guesses[0]} in vain')
        if source.is_dir():
            images += images_under(source)
        else:
            images += [source.parent / line.replace('\\', '/') for _, line in read_lines(source)]
    return [Path(os.path.normpath(image)) for image in images]


def _sample(image: Path, classes: Sequence[str]) -> Sample:
    mirrored = Path('/labels/'.join(image.as_posix().rsplit('/images/', 1)))
    for label in (mirrored.with_suffix('.txt'), image.with_suffix('.txt')):
        if label.is_file():
            return Sample(image, partial(read_labels, label, classes=classes))
    return Sample(image, UNLABELLED)
