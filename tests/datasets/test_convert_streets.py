import shutil

import miniatures
import numpy as np
import pytest
from miniatures import save

from mmsfdaca.errors import InputError

CAR, PERSON = ('car', [10, 40, 50, 30]), ('person', [70, 20, 16, 46])
CROWD = ('car*', [96, 50, 24, 14])


def test_cityscapes_bounds_visible_pixels(run, raw):
    result = run('cityscapes', miniatures.write_cityscapes(raw))
    assert list(result.boxes('val').values()) == [[CAR, CROWD, PERSON]] * 2 + [[]]
    names = ' '.join(category['name'] for category in result.coco['val']['categories'])
    assert names == 'person rider car truck bus train motorcycle bicycle'
    assert 'caravan (5)' in result.notes


def test_cityscapes_polygons_include_hidden_parts(run, raw):
    result = run('cityscapes', miniatures.write_cityscapes(raw), polygons=True)
    boxes = result.boxes('train')['alpha_000000_000019_leftImg8bit']
    assert boxes == [('car', [0, 40, 60, 30]), CROWD, PERSON]
    assert result.coco['train']['info']['polygons'] is True


def test_cityscapes_archives_in_folders_of_their_own(run, raw):
    miniatures.write_cityscapes(raw)
    for part in ('gtFine', 'leftImg8bit'):
        (raw / f'{part}_trainvaltest').mkdir()
        (raw / part).rename(raw / f'{part}_trainvaltest' / part)
    shutil.rmtree(raw / 'leftImg8bit_trainvaltest/leftImg8bit/train')
    with pytest.raises(InputError, match='looked for leftImg8bit/train in '):
        run('cityscapes', raw)
    assert list(run('cityscapes', raw, splits=['val']).files) == ['val']


def test_cityscapes_ids_saved_in_8_bits_are_refused(run, raw):
    path = min(miniatures.write_cityscapes(raw).rglob('*instanceIds.png'))
    save(path, np.zeros((96, 128), np.uint8))
    with pytest.raises(InputError, match='not a 16-bit map'):
        run('cityscapes', raw)


def test_foggy_levels(run, raw):
    miniatures.write_foggy_cityscapes(raw)
    boxes = run('foggy-cityscapes', raw).boxes('val')
    assert len(boxes) == 3
    assert boxes['gamma_000000_000019_leftImg8bit_foggy_beta_0.02'] == [CAR, CROWD, PERSON]
    result = run('foggy-cityscapes', raw, fog=[0.02, 0.005, 0.01])
    assert result.files['val'].name == 'foggy-cityscapes-0.005+0.01+0.02_val.json'
    assert result.counts['val']['images'] == 9
    assert result.counts['val']['published'] == {'images': 1500}


def test_foggy_labels_may_lie_elsewhere(run, raw, tmp_path):
    (miniatures.write_foggy_cityscapes(raw) / 'gtFine').rename(tmp_path / 'gtFine')
    with pytest.raises(InputError, match=r'gtFine/train.*--labels'):
        run('foggy-cityscapes', raw)
    assert run('foggy-cityscapes', raw, labels=tmp_path / 'gtFine').counts['val']['images'] == 3


def test_kitti_keeps_cars_and_reads_each_size(run, raw):
    result = run('kitti', miniatures.write_kitti(raw))
    assert list(result.boxes('train').values()) == [[CAR], [CAR], [CAR], []]
    assert [image['width'] for image in result.coco['train']['images']] == [128, 127, 126, 125]
    with_vans = run('kitti', raw, vans=True, name='vans')
    assert with_vans.boxes('train')['000000'] == [CAR, ('car', [90, 4, 34, 26])]


def test_sim10k_counts_pixels_from_one(run, raw):
    miniatures.write_sim10k(raw)
    at_zero = miniatures.voc_xml([('car', (-1, -1, 200, 20), '<difficult>1</difficult>')])
    save(raw / 'VOC2012/Annotations/3000002.xml', at_zero)
    boxes = list(run('sim10k', raw).boxes('train').values())
    assert boxes == [[CAR], [('car', [0, 0, 128, 20])], [CAR], []]


@pytest.mark.parametrize(
    ('form', 'release', 'boxes'),
    [
        ('2018', '2018', [CAR, PERSON]),
        ('per-image', '2018', [CAR, PERSON]),
        ('det_20', 'det_20', [CAR, CROWD, PERSON]),
    ],
)
def test_bdd100k_label_releases(run, raw, form, release, boxes):
    result = run('bdd100k', miniatures.write_bdd100k(raw, form))
    assert list(result.boxes('val').values()) == [boxes, boxes, []]
    assert result.coco['val']['info']['release'] == release
    assert result.coco['val']['categories'][5] == {'id': 6, 'name': 'train'}


def test_bdd100k_with_both_releases(run, raw):
    miniatures.write_bdd100k(miniatures.write_bdd100k(raw), 'det_20')
    assert run('bdd100k', raw).counts['val']['crowds'] == 0
    assert run('bdd100k', raw, release='det_20', name='new').counts['val']['crowds'] == 2


@pytest.mark.parametrize(
    ('options', 'name', 'scenes'),
    [
        (dict(time_of_day='any'), 'bdd100k', '01234'),
        (dict(time_of_day=['dawn/dusk', 'night']), 'bdd100k-night+dawn-dusk', '34'),
        (dict(weather=['rainy']), 'bdd100k-daytime-rainy', '1'),
    ],
)
def test_bdd100k_filters(run, raw, options, name, scenes):
    result = run('bdd100k', miniatures.write_bdd100k(raw), **options)
    assert result.files['val'].name == f'{name}_val.json'
    assert ''.join(stem[-1] for stem in result.boxes('val')) == scenes


@pytest.mark.parametrize(('weather', 'message'), [('sunny', 'must be'), ('snowy', 'no image')])
def test_bdd100k_filter_mistakes(run, raw, weather, message):
    with pytest.raises(InputError, match=message):
        run('bdd100k', miniatures.write_bdd100k(raw), weather=weather)
