"""Real label files, which may not be shipped: these tests skip where the folder is absent."""

from collections import Counter
from pathlib import Path

import pytest

from mmsfdaca.datasets.converters import bdd100k, cityscapes, ddsm, inbreast, kitti
from mmsfdaca.files import read_json

FORMATS = Path(__file__).parents[3] / 'shared/formats'
pytestmark = pytest.mark.skipif(not FORMATS.is_dir(), reason='needs ../shared/formats')


def tally(labels):
    return Counter(box.name + '*' * box.crowd for box in labels.boxes)


def test_cityscapes():
    first, second = (
        cityscapes.read_instances(path, (2048, 1024))
        for path in sorted(FORMATS.glob('cityscapes/*.png'))
    )
    assert tally(first) == {'person': 2, 'rider': 1, 'car': 8, 'bicycle': 2}
    assert ('car', 1966, 488, 2043, 522, False) in first.boxes
    crowds = {'car*': 1, 'bicycle*': 1}
    assert tally(second) == {'person': 7, 'car': 15, 'motorcycle': 2, 'bicycle': 1, **crowds}


def test_kitti():
    none, one = (
        tally(kitti.read_labels(path, (1242, 375))) for path in sorted(FORMATS.glob('kitti/*.txt'))
    )
    assert (none['car'], one['car'], one['DontCare']) == (0, 1, 4)


def test_bdd100k():
    def tallies(name):
        return [tally(bdd100k.labels_of(frame)) for frame in read_json(FORMATS / 'bdd100k' / name)]

    assert tallies('scalabel_det.json') == [{'traffic sign': 4}]
    assert tallies('example_ignore_annotation.json') == [{'person*': 1, 'person': 1}, {}]
    assert [bool(frame['car']) for frame in tallies('track_sample_anns_first3.json')] == [True] * 3


def test_inbreast():
    folder = FORMATS / 'inbreast'
    (mass,) = inbreast.read_lesions(folder / '22678646.xml')
    assert mass[1:5] == pytest.approx((97.2, 1611.4, 401.2, 1937.7), abs=0.1)
    assert inbreast.read_lesions(folder / '50994300.xml') == []
    grades = inbreast.read_grades(folder / 'INbreast.csv')
    assert (len(grades), grades['22678646'], grades['24055445']) == (15, 3, 4)
    table = inbreast.read_box_table(folder / 'inbreast_ground_truth_cancer_bbox_rois.tsv')
    assert (len(table), sum(len(labels.boxes) for labels in table.values())) == (84, 91)


@pytest.mark.parametrize(('kind', 'first_is_malignant'), [('mass', True), ('calc', False)])
def test_ddsm(kind, first_is_malignant):
    lesions = ddsm.read_cases(FORMATS / f'cbis_ddsm/{kind}_case_description_test_set_head.csv')
    assert len(lesions) == 12
    assert lesions[0].is_malignant is first_is_malignant
    for lesion in lesions:
        for path in (lesion.image, *lesion.mask_and_crop):
            assert path.endswith('.dcm') and lesion.view in path
