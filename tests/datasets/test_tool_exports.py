"""Datasets in the layouts that annotation tools export."""

import os
from pathlib import Path

import pytest
from miniatures import save, street, voc_xml

from mmsfdaca.datasets.listing import list_images
from mmsfdaca.errors import InputError

LINE, CONE = '0 0.25 0.5 0.25 0.25', ('cone', [16, 36, 32, 24])
XML = voc_xml([('cone', (16, 36, 48, 60))])
NAMES = 'names: [cone]\n'


def lay_out(root, paths, texts=None):
    """`paths` are images, and label files with one cone; `texts` gives other files' content."""
    for path in paths.split():
        save(root / path, {'.txt': LINE, '.xml': XML}.get(Path(path).suffix) or street(0))
    for path, text in (texts or {}).items():
        save(root / path, text)
    return root


MIRRORED = 'images/train/a.jpg labels/train/a.txt images/{0}/b.jpg labels/{0}/b.txt'
ROBOFLOW = 'train/images/a.jpg train/labels/a.txt valid/images/b.jpg valid/labels/b.txt'
DARKNET = 'obj_train_data/a.jpg obj_train_data/a.txt obj_valid_data/b.jpg obj_valid_data/b.txt'
FLAT = 'data/a.jpg data/a.txt data/b.jpg data/b.txt'
VOC = 'JPEGImages/a.jpg Annotations/a.xml JPEGImages/b.jpg Annotations/b.xml'
TWO_SPLITS = {
    'CVAT Darknet, by folder': ('yolo', DARKNET, {'obj.names': 'cone'}),
    'Darknet lists': (
        'yolo',
        FLAT,
        {
            'obj.data': 'classes = 1\ntrain = data/1.txt\nvalid = data/2.txt\nnames = data/n.txt',
            'n.txt': 'cone',
            '1.txt': 'data/a.jpg',
            '2.txt': 'C:\\darknet\\data\\b.jpg',
        },
    ),
    'lists alone': (
        'yolo',
        FLAT,
        {'obj.names': 'cone', 'train.txt': 'data/a.jpg', 'autosplit_val.txt': './data/b.jpg'},
    ),
    'CVAT Ultralytics': (
        'yolo',
        MIRRORED.format('Validation'),
        {
            'data.yaml': NAMES + 'path: .\ntrain: train.txt\nValidation: Validation.txt',
            'train.txt': 'data/images/train/a.jpg',
            'Validation.txt': 'data/images/Validation/b.jpg',
        },
    ),
    'paths of another machine': (
        'yolo',
        ROBOFLOW,
        {'data.yaml': NAMES + 'train: /content/x/train/images\nvalid: x/valid/images\ntest: null'},
    ),
    'Roboflow Darknet': (
        'yolo',
        'train/a.jpg train/a.txt valid/b.jpg valid/b.txt',
        {'train/_darknet.labels': 'cone', 'valid/_darknet.labels': 'cone'},
    ),
    'labelImg, saving elsewhere': (
        'yolo',
        'train_images/a.jpg train_labels/a.txt val_images/b.jpg val_labels/b.txt',
        {'train_labels/classes.txt': 'cone', 'val_labels/classes.txt': 'cone'},
    ),
    'CVAT VOC': (
        'voc',
        VOC,
        {'ImageSets/Main/Train.txt': 'a', 'ImageSets/Main/Validation.txt': 'b'},
    ),
    'VoTT VOC': (
        'voc',
        VOC,
        {'ImageSets/Main/cone_train.txt': 'a.jpg 1', 'ImageSets/Main/cone_val.txt': 'b.jpg -1'},
    ),
    'FiftyOne VOC': (
        'voc',
        'train/data/a.jpg train/labels/a.xml val/data/b.jpg val/labels/b.xml',
        {},
    ),
}


@pytest.mark.parametrize(('kind', 'paths', 'texts'), TWO_SPLITS.values(), ids=TWO_SPLITS)
def test_both_splits_are_found(run, raw, kind, paths, texts):
    result = run(kind, lay_out(raw / 'export', paths, texts).parent)
    assert set(result.files) == {'train', 'val'}
    assert (result.boxes('train'), result.boxes('val')) == ({'a': [CONE]}, {'b': [CONE]})
    assert not result.notes


@pytest.mark.parametrize(
    ('paths', 'settings', 'images', 'note'),
    [
        (
            ROBOFLOW,
            'train: ../train/images\nval: ../valid/images\ntest: ../test/images',
            {'train': 1, 'val': 1},
            'test/images for test',
        ),
        (ROBOFLOW, 'train: train/images', {'train': 1}, '1 image(s) of no subset'),
        (ROBOFLOW, 'val: train/images\nvalid: valid/images', {'val': 2}, 'subset(s) val, valid'),
        (
            MIRRORED.format('night'),
            'train: images/train\nAt night: images/night',
            {'train': 1, 'at-night': 1},
            '',
        ),
        (MIRRORED.format('night'), '', {'train': 2}, 'name no split'),
        (f'{ROBOFLOW} valid/labels/lost.txt', '', {'train': 1, 'val': 1}, 'lost.txt'),
    ],
)
def test_nothing_is_dropped_or_merged_in_silence(run, raw, paths, settings, images, note):
    result = run('yolo', lay_out(raw, paths, {'data.yaml': NAMES + settings}))
    assert {split: counts['images'] for split, counts in result.counts.items()} == images
    assert note in result.notes


def test_an_image_never_gets_the_labels_of_its_namesake(run, raw):
    lay_out(
        raw, 'images/a.jpg labels/a.txt images/b.jpg runs/labels/b.txt', {'classes.txt': 'cone'}
    )
    assert run('yolo', raw).boxes('train') == {'a': [CONE], 'b': []}


def test_label_studios_labels_meet_the_original_images(run, raw):
    lay_out(raw, 'photos/a.jpg labels/cb0618f6-a.txt', {'classes.txt': 'cone'})
    assert run('yolo', raw).boxes('train') == {'a': [CONE]}


def test_class_lists_that_differ_are_refused(run, raw):
    lay_out(raw, ROBOFLOW, {'train/classes.txt': 'cone\ncar', 'valid/classes.txt': 'car\ncone'})
    with pytest.raises(InputError, match='list different classes'):
        run('yolo', raw)


def test_a_class_needs_a_name(run, raw):
    with pytest.raises(InputError, match='a class with no name'):
        run('yolo', lay_out(raw, ROBOFLOW, {'data.yaml': 'names:\n  0: cone\n  1:'}))


def test_class_names_stay_text(run, raw):
    result = run('yolo', lay_out(raw, ROBOFLOW, {'data.yaml': 'names: [no, yes, 010, 1.10, null]'}))
    assert [*result.counts['val']['boxes']] == ['no', 'yes', '010', '1.10', 'null']


@pytest.mark.parametrize(
    ('line', 'settings'),
    [
        (f'{LINE} 0.87', ''),
        (f'{LINE} 12', ''),
        ('0 .125 .375 .375 .375 .375 .625 .125 .625 0.87', ''),
        (f'{LINE} .2 .45 2 .3 .55 2', ''),
        (f'{LINE} .2 .45 1', ''),
        (f'{LINE} .2 .45 .3 .55', 'kpt_shape: [2, 2]'),
    ],
)
def test_more_than_a_box_on_a_line(run, raw, line, settings):
    lay_out(raw, 'a.jpg', {'a.txt': line, 'classes.txt': 'cone'})
    result = run('yolo', lay_out(raw, '', {'data.yaml': settings} if settings else {}))
    assert result.boxes('train') == {'a': [CONE]}
    assert 'left out' in result.notes


def test_keypoints_that_could_be_an_outline_are_refused(run, raw):
    lay_out(raw, 'a.jpg', {'a.txt': f'{LINE} .2 .45 .3 .55', 'classes.txt': 'cone'})
    with pytest.raises(InputError, match=r'a\.txt, line 1 could be an outline, or a box'):
        run('yolo', raw)


@pytest.mark.parametrize(
    ('coco', 'name', 'image', 'root'),
    [
        ('annotations/instances_default.json', 'a.jpg', 'images/default/a.jpg', None),
        ('annotations/instances_default.json', 'a.jpg', 'images/default/a.jpg', 'images'),
        ('annotations/instances_val2017.json', 'a.jpg', 'val2017/a.jpg', None),
        ('labels.json', 'a.jpg', 'data/a.jpg', None),
        ('result.json', '..\\..\\media\\upload\\4\\a.jpg', 'images/a.jpg', None),
        ('result.json', '..\\..\\media\\upload\\4\\cb0618f6-a.jpg', 'mine/a.jpg', 'mine'),
        ('result.json', '/data/local-files/?d=set%5Ca%20b.jpg', 'mine/a b.jpg', 'mine'),
        ('result.json', 'images/a.jpg', 'images/a.jpg', 'images'),
        ('result.json', 'caf\u00e9.jpg', 'cafe\u0301.jpg', None),
    ],
)
def test_a_coco_files_images_are_found(tmp_path, coco, name, image, root):
    save(tmp_path / image, '')
    save(tmp_path / 'images/train/a.jpg', '')
    save(tmp_path / coco, {'images': [{'id': 5, 'file_name': name}]})
    (listed,) = list_images(coco, tmp_path, root)
    assert listed[:2] == (5, name)
    assert os.path.samefile(listed.img_path, tmp_path / image)


def test_no_coco_image_stands_in_for_another(tmp_path):
    images = [{'id': 1, 'file_name': 'x/a.jpg'}, {'id': 2, 'file_name': 'y/a.jpg'}]
    coco = save(lay_out(tmp_path, 'a.jpg') / 'list.json', {'images': images})
    with pytest.raises(InputError, match='ambiguous'):
        list_images(coco)
    lay_out(tmp_path, 'x/a.jpg')
    assert [os.path.exists(image.img_path) for image in list_images(coco)] == [True, False]
