"""Which image a file name means, when it was written by another tool on another machine."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

from mmsfdaca.errors import InputError, some_of
from mmsfdaca.files import PathLike

# Label Studio's own storage, whose folders say nothing of where the user keeps the images.
_STORAGE = re.compile(r'upload[/\\]\d+[/\\]|local-files|\?d=|://')
_UPLOAD_PREFIX = re.compile(r'(?<![^/])[0-9a-f]{8}(-|__)(?=[^/]+$)')


def spellings(name: str) -> list[str]:
    """The name as written, then without the URL quoting and the prefix that Label Studio adds."""
    name = name.replace('\\', '/')
    unquoted = unquote(name.rpartition('?d=')[2]).replace('\\', '/')
    return list(dict.fromkeys([name, unquoted, _UPLOAD_PREFIX.sub('', unquoted)]))


def endings(path: str) -> list[str]:
    """`a/b/c`, `b/c` and `c`, with accents in one normal form: macOS uses the other."""
    parts = unicodedata.normalize('NFC', path).replace('\\', '/').split('/')
    parts = [part for part in parts if part not in ('', '.', '..')] or ['']
    return ['/'.join(parts[start:]) for start in range(len(parts))]


class FileIndex:
    """Looks names up among paths. One need only end with the other, and may lack the suffix."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = list(paths)
        self._whole: dict[str, list[int]] = defaultdict(list)
        self._endings: dict[str, list[int]] = defaultdict(list)
        for position, path in enumerate(self.paths):
            bare = [endings(one)[-1] for one in spellings(path)] if _STORAGE.search(path) else []
            for form in {path, os.path.splitext(path)[0], *bare}:
                for depth, ending in enumerate(endings(form)):
                    (self._endings if depth else self._whole)[ending].append(position)

    def matches(self, name: str) -> list[int]:
        for whole, *tails in map(endings, spellings(name)):
            shorter = next((self._whole[tail] for tail in tails if tail in self._whole), [])
            if found := self._whole.get(whole) or self._endings.get(whole, []) + shorter:
                return sorted(set(found))
        return []

    def locate(self, names: Sequence[str], places: Iterable[object]) -> list[int]:
        """Each name's position, or -1. `places` say where the names stand, for messages."""
        positions = []
        claims: dict[int, str] = {}
        for name, place in zip(names, places):
            found = self.matches(name)
            if len(found) > 1:
                options = some_of(self.paths[position] for position in found)
                raise InputError(f'{place}: {name} is ambiguous: it could be any of {options}')
            if found and endings(rival := claims.setdefault(found[0], name)) != endings(name):
                raise InputError(
                    f'{place}: {rival} and {name} are ambiguous: both fit {self.paths[found[0]]}'
                )
            positions.append(found[0] if found else -1)
        return positions


def image_paths(coco_file: Path, names: Sequence[str], root: PathLike | None = None) -> list[str]:
    """The paths of a COCO file's images, which start from `root` or the file's own folder.

    Only if none is there are other folders tried, and one folder serves all the images, so that
    a missing image is never replaced by another split's image of the same name.
    """
    start = Path(root or coco_file.parent)
    paths = [_existing(start, spellings(name)) for name in names]
    if not any(paths):
        tails = [[end for one in spellings(name) for end in endings(one)] for name in names]
        folders = _export_folders(coco_file, start, look_above=not root)
        attempts = ([_existing(folder, own) for own in tails] for folder in folders)
        paths = min(attempts, key=lambda attempt: attempt.count(''), default=paths)
    claims: dict[str, str] = {}
    for name, path in zip(names, paths):
        if path and endings(rival := claims.setdefault(path, name)) != endings(name):
            raise InputError(f'{coco_file}: {rival} and {name} are ambiguous: both fit {path}')
    return [path or os.path.join(start, spellings(name)[0]) for name, path in zip(names, paths)]


def _export_folders(coco_file: Path, start: Path, look_above: bool) -> list[Path]:
    """Where CVAT, COCO itself, Label Studio and FiftyOne put the images, the likeliest first."""
    subsets = [coco_file.stem.partition('_')[2], coco_file.stem.rpartition('_')[2]]
    patterns = ('images/{}', '{}/images', '{}')
    inside = [pattern.format(subset) for subset in subsets if subset for pattern in patterns]
    start = Path(os.path.abspath(start))
    is_aside = look_above and start.name.lower().startswith(('annotation', 'label'))
    bases = [start, start.parent] if is_aside else [start]
    folders = (base / name for base in bases for name in (*inside, 'images', 'data', ''))
    return [folder for folder in dict.fromkeys(folders) if folder.is_dir()]


def _existing(folder: Path, names: Iterable[str]) -> str:
    forms = (
        os.path.join(folder, form)
        for name in names
        for form in (name, unicodedata.normalize('NFC', name), unicodedata.normalize('NFD', name))
    )
    return next(filter(os.path.isfile, forms), '')
