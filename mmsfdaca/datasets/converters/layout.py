"""Finding a download's parts, wherever its archives were unpacked."""

import glob
from collections.abc import Iterable, Sequence
from pathlib import Path

from mmsfdaca.coco.paths import FileIndex
from mmsfdaca.datasets.listing import file_names, image_names
from mmsfdaca.errors import InputError, some_of

_MAX_DEPTH = 3


def find(root: Path, *patterns: str, hint: str = '') -> Path:
    """Like `find_if_there`, but say what was looked for and where if it is not."""
    if path := find_if_there(root, *patterns):
        return path
    raise InputError(
        f'looked for {" or ".join(patterns)} in {root} and up to {_MAX_DEPTH} folders below '
        f'it, and found none{hint and "; "}{hint}'
    )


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
    if missing := [path for path in paths if not path.is_file()]:
        raise InputError(f'looked for {what} and missed {len(missing)}: {some_of(missing, 3)}')


def images_named(rows: Sequence[tuple[str, str]], images: Sequence[Path], root: Path) -> list[Path]:
    """The image that each row means. A row is a place in a label file, and the name there."""
    index = FileIndex(image.relative_to(root).as_posix() for image in images)
    positions = index.locate([name for _, name in rows], (place for place, _ in rows))
    if -1 in positions:
        place, name = rows[positions.index(-1)]
        raise InputError(f'{place}: looked for the image {name!r} under {root} in vain')
    return [images[position] for position in positions]
