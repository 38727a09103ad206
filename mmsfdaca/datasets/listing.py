"""Finding the images that a user means: in a folder, a list or a COCO file. No torch."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mmsfdaca.coco.records import Records, id_key
from mmsfdaca.datasets.images import is_dicom
from mmsfdaca.errors import InputError
from mmsfdaca.files import PathLike, read_json

IMAGE_SUFFIXES = (
    *('.jpg', '.jpeg', '.jpe', '.jfif', '.png', '.bmp', '.gif', '.tif', '.tiff', '.webp', '.avif'),
    *('.jp2', '.pbm', '.pgm', '.ppm', '.pnm', '.dcm', '.dicom'),
    # These cannot be read, but are listed so that they are reported, not passed over in silence.
    *('.heic', '.heif', '.jxl', '.exr', '.dng'),
)
_SYSTEM_NAMES = {'__MACOSX', '@eaDir', '$RECYCLE.BIN', 'DICOMDIR'}


class ListedImage(NamedTuple):
    img_id: int | str
    file_name: str
    img_path: str


def list_images(
    images: PathLike | Sequence[PathLike],
    data_root: PathLike | None = None,
    image_root: PathLike | None = None,
) -> list[ListedImage]:
    """List a folder, one image, several paths or a COCO file. Ids are the file's, or from 1."""
    root = Path(data_root or '')
    if not isinstance(images, str | os.PathLike):
        return _numbered([os.fspath(path) for path in images], root / (image_root or ''))
    source = root / images
    if source.is_dir():
        return _numbered(image_names(source), source)
    if not source.exists():
        raise InputError(f'{source} does not exist')
    if source.suffix.lower() == '.json':
        return _coco_images(source, source.parent if image_root is None else root / image_root)
    return _numbered([source.name], source.parent)


def image_names(folder: PathLike) -> list[str]:
    """The sorted paths, relative to `folder`, of the images anywhere under it."""
    return [name for name in file_names(folder) if _is_image(os.path.join(folder, name))]


def file_names(folder: PathLike) -> list[str]:
    """The sorted paths, relative to `folder`, of all but hidden and system files under it."""
    return sorted(_walk(os.fspath(folder), '', set()))


def _walk(folder: str, prefix: str, visited: set[str]) -> Iterator[str]:
    real_path = os.path.realpath(folder)
    if real_path in visited:  # links are followed, and may lead back
        return
    visited.add(real_path)
    for entry in sorted(os.scandir(folder), key=lambda entry: (entry.is_symlink(), entry.name)):
        if entry.name.startswith('.') or entry.name in _SYSTEM_NAMES:
            continue
        if entry.is_dir():
            yield from _walk(entry.path, f'{prefix}{entry.name}/', visited)
        elif entry.is_file() or entry.is_symlink():
            yield prefix + entry.name


def _is_image(path: str) -> bool:
    if path.lower().endswith(IMAGE_SUFFIXES):
        return True
    try:
        return is_dicom(path)  # scanners name files IM0001 or 1.2.840.1
    except OSError:
        return False


def _numbered(names: list[str], folder: Path) -> list[ListedImage]:
    return [
        ListedImage(number, name, os.path.join(folder, name))
        for number, name in enumerate(names, start=1)
    ]


def _coco_images(path: Path, folder: Path) -> list[ListedImage]:
    """Not `read_annotations`: the boxes of a target set must never be looked at."""
    content = read_json(path)
    if not isinstance(content, dict) or 'images' not in content:
        raise InputError(f'{path} is not a COCO file: it has no "images"')
    images = Records(content['images'], f'"images" of {path}')
    ids = images.column('id')
    if len(set(map(id_key, ids))) < len(ids):
        raise InputError(f'{images.where} uses an id more than once')
    return [
        ListedImage(image_id, name, os.path.join(folder, name.replace('\\', '/')))
        for image_id, name in zip(ids, map(str, images.column('file_name')))
    ]
