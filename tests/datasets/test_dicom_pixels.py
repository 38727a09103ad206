import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest
from miniatures import save_dicom

from mmsfdaca.datasets.images import UnreadableImage, read_header, read_image

VALUES = np.array([[0, 1000, 1200, 2000, 4000]], np.uint16)
PYDICOM_FILES = Path(pydicom.__file__).parent / 'data/test_files'


@pytest.mark.parametrize(
    ('fields', 'expected'),
    [
        ({}, [0, 64, 76, 128, 255]),
        ({'photometric': 'MONOCHROME1'}, [255, 191, 179, 127, 0]),
        ({'RescaleSlope': -1, 'RescaleIntercept': 0}, [255, 191, 178, 128, 0]),
        # The first of several windows: 1000 to 2000.
        ({'WindowCenter': [1500.5, 9], 'WindowWidth': [1001, 9]}, [0, 0, 51, 255, 255]),
        # A window wider than the image's range is not stretched again: 0 to 10,200.
        ({'WindowCenter': 5100.5, 'WindowWidth': 10201}, [0, 25, 30, 50, 100]),
        # The rescale comes first: -1000, 1000, 1400, 3000, 7000.
        (
            dict(RescaleSlope=2, RescaleIntercept=-1000, WindowCenter=1500.5, WindowWidth=1001),
            [0, 0, 102, 255, 255],
        ),
        ({'WindowCenter': 1500.5, 'WindowWidth': 1001, 'VOILUTFunction': ''}, [0, 0, 51, 255, 255]),
        ({'WindowCenter': None, 'WindowWidth': None, 'RescaleSlope': None}, [0, 64, 76, 128, 255]),
        ({'WindowCenter': 0, 'WindowWidth': 0}, [0, 64, 76, 128, 255]),
        ({'PresentationLUTShape': 'INVERSE'}, [255, 191, 179, 127, 0]),
        (dict(photometric='MONOCHROME1', PresentationLUTShape='INVERSE'), [255, 191, 179, 127, 0]),
        # Rescaled to 0, 0.2, 0.24, 0.4 and 0.8, under a window from 0 to 0.4.
        (
            dict(RescaleSlope=0.0002, RescaleIntercept=0, WindowCenter=0.2, WindowWidth=0.4),
            [0, 128, 153, 255, 255],
        ),
        # 255 / (1 + exp(-4 (x - 1000) / 800))
        (
            {'WindowCenter': 1000, 'WindowWidth': 800, 'VOILUTFunction': 'SIGMOID'},
            [2, 128, 186, 253, 255],
        ),
    ],
)
@pytest.mark.filterwarnings('error')
def test_grey_levels(tmp_path, fields, expected):
    image = read_image(save_dicom(tmp_path / 'IM0001', VALUES, **fields))
    np.testing.assert_allclose(image[0].T, [expected] * 3, atol=1)


@pytest.mark.parametrize(
    ('padding', 'fields'), [(-32768, {}), (-2000, {'PixelPaddingValue': -2000})]
)
def test_padding_takes_no_share_of_the_grey_levels(tmp_path, padding, fields):
    pixels = np.array([[padding, padding, 100, 151, 355]], np.int16)
    path = save_dicom(tmp_path / 'a.dcm', pixels, **fields)
    assert read_image(path)[0, :, 0].tolist() == [0, 0, 0, 51, 255]


@pytest.mark.parametrize('scope', ['Shared', 'PerFrame'])
def test_settings_in_a_functional_group(tmp_path, scope):
    group, window, rescale = (pydicom.Dataset() for _ in range(3))
    window.update(dict(WindowCenter=1500.5, WindowWidth=1001))
    rescale.update(dict(RescaleSlope=2, RescaleIntercept=-1000))
    group.update(dict(FrameVOILUTSequence=[window], PixelValueTransformationSequence=[rescale]))
    path = save_dicom(tmp_path / 'a.dcm', VALUES, **{f'{scope}FunctionalGroupsSequence': [group]})
    assert read_image(path)[0, :, 0].tolist() == [0, 0, 102, 255, 255]


def test_a_voi_lut_wins_over_the_window(tmp_path):
    table = pydicom.Dataset()
    table.add_new('LUTDescriptor', 'US', [3, 10, 12])
    table.add_new('LUTData', 'US', [0, 819, 4095])
    pixels = np.array([[0, 10, 11, 12, 500]], np.uint16)
    path = save_dicom(
        tmp_path / 'a.dcm', pixels, VOILUTSequence=[table], WindowCenter=1, WindowWidth=2
    )
    assert read_image(path)[0, :, 0].tolist() == [0, 0, 51, 255, 255]


def test_the_users_window_wins_and_is_in_rescaled_units(tmp_path):
    pixels = np.array([[-500, -100, 0, 900]], np.int16)
    fields = dict(RescaleSlope=1, RescaleIntercept=100, WindowCenter=0, WindowWidth=2)
    path = save_dicom(tmp_path / 'a.dcm', pixels, **fields)
    assert read_image(path, window=(-50, 205))[0, :, 0].tolist() == [0, 50, 150, 255]


def test_colour_comes_out_as_bgr(tmp_path):
    path = save_dicom(tmp_path / 'a.dcm', np.array([[[200, 100, 50]] * 2], np.uint8), 'RGB')
    assert read_image(path)[0, 0].tolist() == [50, 100, 200]
    assert read_header(path) == (2, 1, True)


@pytest.mark.parametrize('syntax', ['RLE', 'jp2klossless', 'jpeg_ls_lossless', 'bigendian'])
def test_compressed_files_equal_their_plain_twin(syntax):
    plain = read_image(PYDICOM_FILES / 'MR_small.dcm')
    np.testing.assert_array_equal(read_image(PYDICOM_FILES / f'MR_small_{syntax}.dcm'), plain)


def test_lossless_jpeg_equals_its_twin():
    twin = read_image(PYDICOM_FILES / 'SC_rgb_rle.dcm')
    np.testing.assert_array_equal(read_image(PYDICOM_FILES / 'SC_rgb_jpeg_gdcm.dcm'), twin)


@pytest.mark.filterwarnings('ignore:End of file')
@pytest.mark.parametrize('name', ['MR_small.dcm', 'MR_small_RLE.dcm'])
def test_a_truncated_file_is_noticed_from_its_header(tmp_path, name):
    (path := tmp_path / name).write_bytes((PYDICOM_FILES / name).read_bytes()[:-1000])
    with pytest.raises(UnreadableImage, match='cut short'):
        read_header(path)


def test_many_frames_and_too_many_pixels_are_refused(tmp_path):
    with pytest.raises(UnreadableImage, match='3 frames'):
        read_image(save_dicom(tmp_path / 'a.dcm', np.zeros((3, 4, 4), np.uint16)))
    with pytest.raises(UnreadableImage, match='over the limit'):
        read_image(
            save_dicom(tmp_path / 'b.dcm', np.zeros((4, 4), np.uint16), Rows=9000, Columns=9000)
        )


def test_a_folder_named_dl_on_the_path_does_not_break_the_decoders(tmp_path):
    (tmp_path / 'dl').mkdir()
    code = (
        'import sys; sys.path.insert(0, sys.argv[1]); '
        'from mmsfdaca.datasets.images import read_image; read_image(sys.argv[2]); import dl'
    )
    image = PYDICOM_FILES / 'MR_small_jpeg_ls_lossless.dcm'
    subprocess.run([sys.executable, '-c', code, tmp_path, image], check=True)
