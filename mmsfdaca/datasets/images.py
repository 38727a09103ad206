"""Reading an image, or only its header, whatever kind of file it is. No torch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from mmsfdaca.datasets.contrast import Window, to_8_bits
from mmsfdaca.errors import InputError
from mmsfdaca.files import PathLike

if TYPE_CHECKING:
    import pydicom

MAX_PIXELS = 80_000_000

_FORMATS = ('JPEG', 'PNG', 'BMP', 'GIF', 'PPM', 'TIFF', 'WEBP', 'JPEG2000', 'AVIF')
_END_MARKS = {
    'JPEG': b'\xff\xd9',
    'MPO': b'\xff\xd9',
    'JPEG2000': b'\xff\xd9',
    'PNG': b'IEND\xaeB`\x82',
    'GIF': b'\x00;',
}
_QUARTER_TURNS = (5, 6, 7, 8)  # values of the EXIF orientation


class UnreadableImage(InputError):
    def __init__(self, path: PathLike, reason: str = '') -> None:
        # PyTorch re-raises a worker's error by calling its class with the message alone.
        message = f'cannot read image {path}: {reason}' if reason else str(path)
        # A name that is not UTF-8 could not be written to a log.
        super().__init__(message.encode(errors='backslashreplace').decode())


class Header(NamedTuple):
    """The size of what `read_image` returns, and whether stock MMDetection reads it otherwise."""

    width: int
    height: int
    needs_own_loader: bool


def read_image(path: PathLike, window: Window | None = None) -> np.ndarray:
    """Return BGR uint8 (H, W, 3). `window` applies to DICOM and to files deeper than 8 bits."""
    with _blaming(path):
        if is_dicom(path):
            from mmsfdaca.datasets.dicom import displayed_pixels

            pixels = displayed_pixels(_open_dicom(path), window)
            return cv2.cvtColor(
                pixels, cv2.COLOR_GRAY2BGR if pixels.ndim == 2 else cv2.COLOR_RGB2BGR
            )
        with _open_picture(path):
            pixels = _decode(path)
        if pixels.dtype != np.uint8:
            pixels = to_8_bits(pixels, window)
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR) if pixels.ndim == 2 else pixels


def read_stored_values(path: PathLike) -> np.ndarray:
    """Return the numbers in the file, with no window or scaling, as masks and id maps need."""
    with _blaming(path):
        if is_dicom(path):
            return _open_dicom(path).pixel_array
        with _open_picture(path):
            return _decode(path)


def read_header(path: PathLike) -> Header:
    """Raise `UnreadableImage` if the file is missing, too large, cut short or no image."""
    with _blaming(path):
        if is_dicom(path):
            dicom = _open_dicom(path)
            return Header(dicom.Columns, dicom.Rows, needs_own_loader=True)
        with _open_picture(path) as picture:
            return Header(*_upright_size(picture), needs_own_loader=_is_deep(picture, path))


def needs_own_loader(path: PathLike) -> bool:
    """Whether stock `LoadImageFromFile` would fail on this image or give other pixels."""
    return read_header(path).needs_own_loader


def is_dicom(path: PathLike) -> bool:
    with open(path, 'rb', buffering=0) as file:
        return file.read(132)[128:] == b'DICM'


@contextmanager
def _blaming(path: PathLike) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError as error:
        reason = 'damaged, or not a supported format' if os.path.getsize(path) else 'empty file'
        raise UnreadableImage(path, reason) from error
    except Image.DecompressionBombError as error:
        raise UnreadableImage(path, f'over the limit of {MAX_PIXELS:,} pixels') from error
    except Exception as error:  # decoders raise all sorts on damaged files
        reason = getattr(error, 'strerror', None) or ' '.join(str(error).split())
        raise UnreadableImage(path, reason or type(error).__name__) from error


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f'{width} x {height} is over the limit of {MAX_PIXELS:,} pixels')


def _open_dicom(path: PathLike) -> 'pydicom.Dataset':
    from mmsfdaca.datasets.dicom import open_dicom  # pydicom is slow to import

    dicom = open_dicom(path)
    _check_size(dicom.Columns, dicom.Rows)
    return dicom


def _decode(path: PathLike) -> np.ndarray:
    """Decode with OpenCV, as stock MMDetection does, but keep the bit depth."""
    content = np.fromfile(path, np.uint8)
    pixels = cv2.imdecode(content, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if pixels is None:
        raise ValueError('OpenCV cannot decode its pixels')
    return pixels


@contextmanager
def _open_picture(path: PathLike) -> Iterator[ImageFile.ImageFile]:
    with open(path, 'rb') as file, Image.open(file, formats=_FORMATS) as picture:
        _check_size(*picture.size)
        yield picture
        if not _looks_whole(picture, file):
            picture.load()  # fails if the file is cut short, but not if a camera appended data


def _upright_size(picture: Image.Image) -> tuple[int, int]:
    # Asked for EXIF data that it has not seen yet, Pillow would decode a whole PNG to look for it.
    if 'exif' not in picture.info or picture.format == 'AVIF':  # OpenCV does not turn AVIF
        return picture.size
    is_turned = picture.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
    return (picture.height, picture.width) if is_turned else picture.size


def _is_deep(picture: ImageFile.ImageFile, path: PathLike) -> bool:
    """Has it more than 8 bits a sample? Pillow's mode says so only for grey images."""
    if picture.mode.startswith(('I', 'F')):
        return True
    if picture.format == 'PNG':
        return ';16' in str(picture.tile[0].args)
    if picture.format == 'TIFF':
        return np.max(picture.getexif().get(ExifTags.Base.BitsPerSample, 1)).item() > 8
    return picture.format in ('PPM', 'JPEG2000', 'AVIF') and _decode(path).dtype != np.uint8


def _looks_whole(picture: ImageFile.ImageFile, file: IO[bytes]) -> bool:
    """A check that decodes nothing; False means that only decoding can tell."""
    size = os.fstat(file.fileno()).st_size
    if mark := _END_MARKS.get(picture.format or ''):
        file.seek(size - len(mark))
        return file.read() == mark
    if picture.format == 'BMP':
        file.seek(2)
        return int.from_bytes(file.read(4), 'little') == size
    if picture.format == 'TIFF':
        tags, tag = picture.tag_v2, ExifTags.Base  # type: ignore[attr-defined]
        starts = tags.get(tag.StripOffsets) or tags.get(tag.TileOffsets)
        lengths = tags.get(tag.StripByteCounts) or tags.get(tag.TileByteCounts)
        return bool(starts and lengths) and starts[-1] + lengths[-1] <= size
    return picture.format == 'WEBP'  # opening it has checked its length
