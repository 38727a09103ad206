"""A YOLO dataset's class names and subsets: from `data.yaml`, Darknet's `obj.data`, or lists."""

import os
from pathlib import Path
from typing import Any

import yaml

from mmsfdaca.coco.paths import endings
from mmsfdaca.datasets.converters.layout import (
    files_under,
    find_if_there,
    images_named,
    images_under,
)
from mmsfdaca.datasets.converters.splits import usual_split
from mmsfdaca.datasets.converters.text import parsing, read_lines, read_text
from mmsfdaca.datasets.listing import IMAGE_SUFFIXES
from mmsfdaca.errors import InputError

_FILES = ('data.yaml', 'dataset.yaml', '*.yaml', '*.yml', '*.data')
_NAME_LISTS = ('classes.txt', '.names', '.labels')
_NOT_SUBSETS = ('path', 'names', 'nc', 'classes', 'download', 'backup', 'results', 'labels')
_NULLS = ('', '~', 'null', 'None')


class Settings:
    def __init__(self, raw_dir: Path) -> None:
        self.raw_dir = raw_dir
        self.path = path = find_if_there(raw_dir, *_FILES)
        self.folder = path.parent if path else raw_dir
        self.is_yaml = path is not None and path.suffix != '.data'
        self.files_read = set(files_under(raw_dir, 'classes.txt'))
        self.notes: list[str] = []
        self.values: dict[str, Any] = {}
        if path and self.is_yaml:
            with parsing(path):
                # This loader makes only text, so that `no` and `010` stay the names they are.
                self.values = dict(yaml.load(read_text(path), yaml.BaseLoader) or {})
        elif path:
            pairs = (line.partition('#')[0].partition('=') for _, line in read_lines(path))
            self.values = {key.strip(): value.strip() for key, _, value in pairs}

    def class_names(self) -> list[str]:
        names = self.values.get('names')
        if names and not isinstance(names, str):
            with parsing(self.path):
                if isinstance(names, dict):
                    by_number = {int(key): name for key, name in names.items()}
                    names = [by_number[index] for index in range(len(names))]
                if not all(map(str.strip, names)):
                    raise InputError(f'{self.path} has a class with no name')
                return [name.strip() for name in names]
        named = self._locate(names) if names else None
        lists = (files_under(self.raw_dir, ending) for ending in _NAME_LISTS)
        paths = [named] if named else next(filter(None, lists), [])
        if not paths:
            raise InputError(
                f'looked for classes.txt or *.names in {self.raw_dir} and found none; '
                'add a data.yaml with a list of `names`, or pass --classes'
            )
        # labelImg and Roboflow write a copy into each folder.
        first, *others = ([line for _, line in read_lines(path)] for path in paths)
        if odd := next((path for path, own in zip(paths[1:], others) if own != first), None):
            raise InputError(f'{paths[0]} and {odd} list different classes; convert them apart')
        return first

    def subsets(self) -> dict[str, list[Path]]:
        """The images of each subset that is named. Any key may name one, as CVAT's do."""
        subsets: dict[str, list[Path]] = {}
        for key, value in self.values.items():
            entries = [
                entry
                for entry in (value if isinstance(value, list) else [value])
                if isinstance(entry, str) and entry not in _NULLS and key not in _NOT_SUBSETS
            ]
            sources = {entry: self._locate(entry) for entry in entries}
            if usual_split(key) or any(
                entry.endswith('.txt') or 'images' in entry.split('/') for entry in entries
            ):
                self.notes += [
                    f'{self.path} names {entry} for {key}, but it is not there and was left out'
                    for entry, source in sources.items()
                    if source is None
                ]
                if found := list(filter(None, sources.values())):
                    subsets[key] = [image for source in found for image in self._images(source)]
        for path in () if subsets else files_under(self.raw_dir, '.txt'):
            if _is_split_list(path):
                subsets.setdefault(path.stem, []).extend(self._images(path))
        return subsets

    def _locate(self, entry: str) -> Path | None:
        """Paths often start on the author's disk or at `data/`, or one folder too high."""
        entry, base = entry.replace('\\', '/'), str(self.values.get('path', ''))
        guesses = [entry.removeprefix('../'), os.path.join(base, entry), entry]
        guesses += [tail for tail in endings(entry) if tail not in ('images', '')]
        paths = (Path(os.path.normpath(self.folder / guess)) for guess in guesses)
        return next(filter(os.path.exists, paths), None)

    def _images(self, source: Path) -> list[Path]:
        """A subset is a folder, or a text file that lists images."""
        if source.is_dir():
            return images_under(source)
        self.files_read.add(source)
        lines = [(place, line.replace('\\', '/')) for place, line in read_lines(source)]
        paths = [Path(os.path.normpath(source.parent / line)) for _, line in lines]
        if not paths or any(map(os.path.isfile, paths)):
            return paths
        root = self.folder if self.path else source.parent
        return images_named(lines, images_under(root), root)


def _is_split_list(path: Path) -> bool:
    """`val.txt` may also hold the labels of an image called `val`."""
    lines = read_lines(path) if usual_split(path.stem) else []
    return any(line.lower().endswith(IMAGE_SUFFIXES) for _, line in lines)
