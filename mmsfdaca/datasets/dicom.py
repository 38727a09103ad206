"""DICOM pixels as a viewer shows them, through pydicom."""

import os

import mmsfdaca.datasets.gdcm_import  # noqa: F401

# isort: split
import numpy as np
import pydicom
from pydicom.dataelem import RawDataElement
from pydicom.pixels import (
    apply_color_lut,
    apply_modality_lut,
    apply_presentation_lut,
    apply_voi,
    apply_windowing,
)

from mmsfdaca.datasets.contrast import Window, own_range, stretch, to_8_bits
from mmsfdaca.files import PathLike

_PIXEL_KEYWORDS = ('PixelData', 'FloatPixelData', 'DoubleFloatPixelData')
_DISPLAY_KEYWORDS = (
    *('RescaleSlope', 'RescaleIntercept', 'WindowCenter', 'WindowWidth', 'VOILUTFunction'),
    *('VOILUTSequence', 'PresentationLUTSequence'),
)
_UNDEFINED_LENGTH = 0xFFFFFFFF


def open_dicom(path: PathLike) -> pydicom.Dataset:
    """Read the header and check that one whole image follows; its pixels load on first use."""
    dicom = pydicom.dcmread(path, defer_size=1024)
    keyword = next((keyword for keyword in _PIXEL_KEYWORDS if keyword in dicom), None)
    if keyword is None:
        raise ValueError('the DICOM file holds no image, or is cut short')
    if int(dicom.get('NumberOfFrames') or 1) > 1:
        raise ValueError(f'it holds {dicom.NumberOfFrames} frames; save each as its own file')
    pixels = dicom.get_item(keyword, keep_deferred=True)
    if (
        isinstance(pixels, RawDataElement)
        and pixels.length != _UNDEFINED_LENGTH
        and not dicom.file_meta.TransferSyntaxUID.is_deflated
        and pixels.value_tell + pixels.length > os.path.getsize(path)
    ):
        raise ValueError('the file is cut short')
    return dicom


def displayed_pixels(dicom: pydicom.Dataset, window: Window | None = None) -> np.ndarray:
    """Grey (H, W) or RGB (H, W, 3) in 8 bits. `window` replaces the file's own."""
    pixels = dicom.pixel_array
    if dicom.PhotometricInterpretation == 'PALETTE COLOR':
        pixels = apply_color_lut(pixels, dicom)[..., :3]
    if pixels.ndim == 3:
        return pixels if pixels.dtype == np.uint8 else to_8_bits(pixels, window)
    _tidy_display_settings(dicom)
    if window is None and 'VOILUTSequence' not in dicom and 'WindowWidth' not in dicom:
        stored = own_range(pixels[~_is_padding(pixels, dicom)])
        ends = apply_modality_lut(np.array(stored, pixels.dtype), dicom)
        window = ends.min(), ends.max()
    if pixels.itemsize > 2:
        return _grey_levels(pixels, dicom, window)
    # A mammogram has millions of pixels but only 65,536 possible values, so map those instead.
    # Signed values wrap round to the table's end, which is where negative indices look.
    every_value = np.arange(256**pixels.itemsize).astype(pixels.dtype)
    return _grey_levels(every_value, dicom, window)[pixels]


def _tidy_display_settings(dicom: pydicom.Dataset) -> None:
    """Put the settings where pydicom's functions look, and drop those that viewers ignore."""
    for keyword in ('SharedFunctionalGroupsSequence', 'PerFrameFunctionalGroupsSequence'):
        for group in dicom.get(keyword) or ():
            for macro in ('PixelValueTransformationSequence', 'FrameVOILUTSequence'):
                for settings in group.get(macro) or ():
                    dicom.update(settings)
    for keyword in _DISPLAY_KEYWORDS:
        if keyword in dicom and dicom[keyword].is_empty:
            del dicom[keyword]
    width = np.ravel(dicom.get('WindowWidth', 0))[0]
    if width <= 0 or 'WindowCenter' not in dicom:
        dicom.pop('WindowWidth', None)
    elif width <= 1 and dicom.get('VOILUTFunction') != 'SIGMOID':
        dicom.VOILUTFunction = 'LINEAR_EXACT'  # LINEAR assumes whole numbers
    # MONOCHROME1 and INVERSE state the same fact, so together they invert once.
    is_inverse = dicom.get('PresentationLUTShape') == 'INVERSE'
    is_inverse |= dicom.PhotometricInterpretation == 'MONOCHROME1'
    dicom.PresentationLUTShape = 'INVERSE' if is_inverse else 'IDENTITY'


def _is_padding(pixels: np.ndarray, dicom: pydicom.Dataset) -> np.ndarray:
    """The filler round the scanned area. Many scanners use -32768 without declaring it."""
    value, limit = dicom.get('PixelPaddingValue'), dicom.get('PixelPaddingRangeLimit')
    if value is None:
        return pixels == -32768
    # The cast mends a negative value that was stored as unsigned.
    ends = np.array([value, value if limit is None else limit]).astype(pixels.dtype)
    return (ends.min() <= pixels) & (pixels <= ends.max())


def _grey_levels(stored: np.ndarray, dicom: pydicom.Dataset, window: Window | None) -> np.ndarray:
    """The standard's three steps: the modality, VOI and presentation LUTs."""
    values = apply_modality_lut(stored, dicom)
    if window is not None:
        grey = stretch(values, window)
    elif 'VOILUTSequence' in dicom:
        entries, first, bits = dicom.VOILUTSequence[0].LUTDescriptor
        values = values.round().astype(np.int64).clip(first, first + (entries or 2**16) - 1)
        grey = stretch(apply_voi(values, dicom), (0, 2**bits - 1))
    else:
        with np.errstate(over='ignore'):  # the far tail of a sigmoid window
            black, white = apply_windowing(np.array([-np.inf, np.inf]), dicom)
            grey = stretch(apply_windowing(values, dicom), (black, white))
    shown = apply_presentation_lut(np.arange(256), dicom)
    return stretch(shown, (0, shown.max()))[grey]
