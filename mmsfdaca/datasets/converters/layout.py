"""Finding a download's parts, wherever its archives were unpacked."""

import glob
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from mmsfdaca.datasets.converters.plan import Sample
from mmsfdaca.datasets.listing import file_names, image_names
from mmsfdaca.errors import InputError, some_of

_MAX_DEPTH = 3
_SPLIT_FOLDER = re.compile(r'(train|val|test)(ing|id|idation|\d{4})?', re.IGNORECASE)


def find(root: Path, *patterns: str, hint: str = '') -> Path:
    """Like `find_if_there`, but say what was looked for and where if it is not."""
    path = find_if_there(root, *patterns)
    if path is None:
        raise InputError(
            f'looked for {" or ".join(patterns)} in {root} and up to {_MAX_DEPTH} folders below '
            f'it, and found none{hint and "; "}{hint}'
        )
    return path


def find_if_there(root: Path, *patterns: str) -> Path | None:
    """The shallowest match of the first glob pattern that has one."""
    for pattern in patterns:
        for depth in range(_MAX_DEPTH + 1):
            names = glob.glob('*/' * depth + pattern, root_dir=root)
            names = sorted(name for name in names if '__MACOSX' not in name)
            if len(names) > 1:
                raise InputError(
                    f'found more than one {pattern} in {root} ({some_of(names)}); '
                    'give a folder that holds only one'
                )
            if names:
                return root / names[0]
    return None


def files_under(folder: Path, ending: str) -> list[Path]:
    return [folder / name for name in file_names(folder) if name.lower().endswith(ending.lower())]


def images_under(folder: Path) -> list[Path]:
    return [folder / name for name in image_names(folder)]


def require_files(paths: Iterable[Path], what: str) -> None:
    missing = [path for path in paths if not path.is_file()]
    if missing:
        raise InputError(f'looked for {what} and missed {len(missing)}: {some_of(missing, 3)}')


def splits_by_folder(samples: Sequence[Sample], root: Path) -> dict[str, list[Sample]]:
    """Sort samples by a folder such as `val`, `valid` or `val2017`; the rest are `train`."""
    splits = defaultdict(list)
    for sample in samples:
        matches = map(_SPLIT_FOLDER.fullmatch, sample.image.relative_to(root).parts[:-1])
        splits[next((match[1].lower() for match in matches if match), 'train')].append(sample)
    return dict(splits)


class FileIndex:
    """Finds files the way that label files name them: by any tail of the path, suffix or not."""

    def __init__(self, paths: Iterable[Path], root: Path) -> None:
        self.root = root
        self._whole: defaultdict[str, set[Path]] = defaultdict(set)
        self._tails: defaultdict[str, set[Path]] = defaultdict(set)
        for path in paths:
            relative = path.relative_to(root)
            for parts in (relative.parts, relative.with_suffix('').parts):
                self._whole['/'.join(parts)].add(path)
                for start in range(1, len(parts)):
                    self._tails['/'.join(parts[start:])].add(path)

    def __contains__(self, name: str) -> bool:
        return bool(self._matches(name))

    def find(self, name: str, named_in: object) -> Path:
        matches = self._matches(name)
        if not matches:
            raise InputError(f'{named_in}: looked for the image {name!r} under {self.root} in vain')
        if len(matches) > 1:
            raise InputError(f'{named_in}: {name!r} could be any of {some_of(matches)}')
        return matches[0]

    def _matches(self, name: str) -> list[Path]:
        name = name.replace('\\', '/').removeprefix(f'{self.root.as_posix()}/').removeprefix('./')
        return sorted(self._whole.get(name) or self._tails.get(name) or ())
