import miniatures
import pytest
from miniatures import save, street, voc_xml

from mmsfdaca.errors import InputError

CAR, PERSON = ('car', [10, 40, 50, 30]), ('person', [70, 20, 16, 46])


def test_voc_follows_its_lists_and_ignores_parts(run, raw):
    result = run('voc', miniatures.write_voc(raw))
    assert list(result.boxes('train')) == ['a', 'b']
    assert result.boxes('val') == {'c': [CAR, ('car*', [96, 50, 24, 14]), PERSON]}
    assert run('voc', raw, classes='person', name='people').boxes('val') == {'c': [PERSON]}


def test_voc_files_beside_their_images(run, raw):
    for name in ('train/a', 'valid/a', 'valid/bare'):
        save(raw / f'{name}.png', street(0))
    save(raw / 'train/a.xml', voc_xml([('car', miniatures.CAR)], size=(0, 0)))
    save(raw / 'valid/a.xml', voc_xml([('person', miniatures.PERSON), ('car', (200, 5, 220, 9))]))
    result = run('voc', raw)
    assert result.boxes('train') == {'a': [CAR]}
    assert result.boxes('val') == {'a': [PERSON], 'bare': []}
    assert 'no label file' in result.notes and 'no area inside' in result.notes
    assert 'another image size' not in result.notes


def test_images_in_two_splits_are_reported(run, raw):
    save(miniatures.write_voc(raw) / 'VOCdevkit/VOC2007/ImageSets/Main/val.txt', 'b\nc')
    assert '1 image(s) are in both train and val' in run('voc', raw).notes


@pytest.mark.parametrize(
    ('xml', 'message'),
    [
        ('<annotation><object>', 'not in the expected form'),
        ('<annotations/>', 'not VOC XML'),
        ('<annotation><object><name>car</name></object></annotation>', '<xmin>: expected a number'),
    ],
)
def test_bad_voc_files_are_named(run, raw, xml, message):
    save(miniatures.write_voc(raw) / 'VOCdevkit/VOC2007/Annotations/b.xml', xml)
    with pytest.raises(InputError, match=f'b.xml.*{message}'):
        run('voc', raw)


def test_yolo_with_settings(run, raw):
    result = run('yolo', miniatures.write_yolo(raw))
    assert result.boxes('train') == {'a': [CAR, PERSON], 'b': [CAR, PERSON], 'background': []}
    assert [category['name'] for category in result.coco['val']['categories']] == ['person', 'car']


@pytest.mark.parametrize('train', ['../train/images', 'list.txt', None])
def test_yolo_outlines_and_other_layouts(run, raw, train):
    save(raw / 'train/images/a.jpg', street(0))
    save(raw / 'train/labels/a.txt', '\ufeff1 0.25 0.5 0.75 0.25 0.5 0.75\r\n\r\n')
    save(raw / 'list.txt', './train/images/a.jpg\n')
    if train:
        save(raw / 'data.yaml', f'train: {train}\nnames: [cat, dog]')
    else:
        save(raw / 'classes.txt', 'cat\ndog\n')
    assert run('yolo', raw).boxes('train') == {'a': [('dog', [32, 24, 64, 48])]}


@pytest.mark.parametrize(
    ('line', 'message'),
    [('2 .5 .5 .1 .1', 'class 2'), ('0 50 50 9 9', 'not pixels'), ('0 .5 .5 .1', '3 coord')],
)
def test_bad_yolo_lines_are_named(run, raw, line, message):
    save(miniatures.write_yolo(raw) / 'labels/val/c.txt', line)
    with pytest.raises(InputError, match=f'c.txt, line 1.*{message}'):
        run('yolo', raw)
