import struct
import zlib

import cv2
import mmcv
import numpy as np
import pytest
from miniatures import save
from PIL import Image

from mmsfdaca.datasets.images import UnreadableImage, needs_own_loader, read_header, read_image

RGB = cv2.resize(np.random.default_rng(0).integers(20, 200, (8, 12, 3), dtype=np.uint8), (96, 64))
PICTURE = Image.fromarray(RGB)
RAMP = np.linspace(0, 4095, 64 * 96).round().astype(np.uint16).reshape(64, 96)


@pytest.mark.parametrize(
    ('mode', 'suffix'),
    [
        *(('RGB', suffix) for suffix in ('jpg', 'png', 'bmp', 'tif', 'webp', 'ppm', 'jp2')),
        *((mode, 'png') for mode in ('L', 'LA', 'RGBA', 'P', '1')),
        *((mode, 'tif') for mode in ('L', 'RGBA', 'P', 'CMYK')),
        ('CMYK', 'jpg'),
        ('L', 'jpg'),
        ('P', 'gif'),
    ],
)
def test_8_bit_files_match_the_stock_loader_and_pillow(tmp_path, mode, suffix):
    path = tmp_path / f'снимок 图 1.{suffix.upper()}'
    PICTURE.convert(mode).save(path)
    image = read_image(path)
    assert image.dtype == np.uint8
    np.testing.assert_array_equal(image, mmcv.imfrombytes(path.read_bytes()))
    with Image.open(path) as saved:
        np.testing.assert_allclose(image[..., ::-1], np.array(saved.convert('RGB'), int), atol=2)
    assert read_header(path) == (96, 64, False)


@pytest.mark.parametrize('suffix', ['jpg', 'png', 'tif', 'webp'])
def test_a_photo_taken_sideways_is_upright_in_pixels_and_header(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    PICTURE.save(path := tmp_path / f'a.{suffix}', exif=exif, quality=100)
    assert np.abs(read_image(path)[..., ::-1] - np.rot90(RGB, -1).astype(int)).mean() < 5
    assert read_header(path)[:2] == (64, 96)


@pytest.mark.parametrize('shape', [(1, 1), (2, 20000), (3000, 1)])
def test_tiny_and_very_wide_images(tmp_path, shape):
    path = save(tmp_path / 'a.png', np.full(shape, 7, np.uint8))
    np.testing.assert_array_equal(read_image(path), np.full((*shape, 3), 7))


@pytest.mark.parametrize('suffix', ['png', 'tif', 'pnm'])
@pytest.mark.parametrize('channels', [1, 3])
def test_12_bits_in_16_get_full_contrast(tmp_path, suffix, channels):
    path = save(tmp_path / f'a.{suffix}', np.dstack([RAMP] * channels))
    np.testing.assert_allclose(read_image(path), np.dstack([RAMP / 4095 * 255] * 3), atol=0.51)
    assert needs_own_loader(path)


def test_a_narrow_range_is_stretched_unless_a_window_is_given(tmp_path):
    path = save(tmp_path / 'thermal.png', np.array([[7000, 7100, 7500]], np.uint16))
    assert read_image(path)[0, :, 0].tolist() == [0, 51, 255]
    assert read_image(path, window=(7050, 7305))[0, :, 0].tolist() == [0, 50, 255]


def test_a_hot_pixel_does_not_darken_the_image(tmp_path):
    pixels = RAMP.copy()
    pixels[5, 5] = 65535
    assert read_image(save(tmp_path / 'a.png', pixels)).mean() == pytest.approx(127.5, abs=1)


@pytest.mark.parametrize('factor', [256, 257])
def test_an_8_bit_picture_saved_in_16_gives_the_original(tmp_path, factor):
    path = save(tmp_path / 'a.png', RGB.astype(np.uint16) * factor)
    np.testing.assert_array_equal(read_image(path), RGB)


def test_float_tiff_with_gaps(tmp_path):
    path = save(tmp_path / 'a.tif', np.array([[-1, 0, np.nan, 4]], np.float32))
    assert read_image(path)[0, :, 0].tolist() == [0, 51, 0, 255]


@pytest.mark.parametrize('suffix', ['jpg', 'png', 'bmp', 'tif', 'webp', 'gif', 'ppm', 'jp2'])
@pytest.mark.parametrize('read', [read_header, read_image])
def test_a_truncated_file_is_named(tmp_path, suffix, read):
    PICTURE.save(path := tmp_path / f'cut.{suffix}')
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(UnreadableImage, match=f'cut.{suffix}'):
        read(path)


def test_data_after_the_image_is_no_damage(tmp_path):
    PICTURE.save(path := tmp_path / 'motion.jpg')
    clean = read_image(path)
    path.write_bytes(path.read_bytes() + b'an appended video')
    np.testing.assert_array_equal(read_image(path), clean)


@pytest.mark.filterwarnings('ignore::PIL.Image.DecompressionBombWarning')
@pytest.mark.parametrize('side', [9000, 12000, 50000])
@pytest.mark.parametrize('read', [read_header, read_image])
def test_an_oversized_image_is_refused_by_its_header(tmp_path, side, read):
    content = bytearray(save(tmp_path / 'a.png', RGB).read_bytes())
    content[16:24] = struct.pack('>II', side, side)
    content[29:33] = struct.pack('>I', zlib.crc32(content[12:29]))
    (path := tmp_path / 'huge.png').write_bytes(content)
    with pytest.raises(UnreadableImage, match='limit of 80,000,000 pixels'):
        read(path)
