"""Random boxes, written in each converter's format, come back as they were."""

import json
import plistlib
import random

import miniatures
import numpy as np
import pytest
from miniatures import HEIGHT, WIDTH, mammogram, paint, save, save_dicom, street, voc_xml

# Each writer saves an image and its box, and is told the image's number and split.


def yolo(root, number, split, box):
    x1, y1, x2, y2 = np.divide(box, [WIDTH, HEIGHT] * 2)
    forms = [(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1], [x1, y1, x2, y1, x2, y2, x1, y2]
    save(root / f'images/{split}/{number}.png', street(0))
    save(root / f'labels/{split}/{number}.txt', ' '.join(map(str, [0, *forms[number % 2]])))
    save(root / 'data.yaml', 'names: [car]')


def voc(root, number, split, box):
    save(root / f'JPEGImages/{split}/{number}.png', street(0))
    save(root / f'Annotations/{split}/{number}.xml', voc_xml([('car', box)]))


def sim10k(root, number, split, box):
    voc(root, number, '.', box)


def kitti(root, number, split, box):
    save(root / f'training/image_2/{number}.png', street(0))
    save(root / f'training/label_2/{number}.txt', 'Car 0 0 0 {} {} {} {}'.format(*box) + ' 0' * 7)


def cityscapes(root, number, split, box):
    stem = f'{split}/city/{number}'
    save(root / f'leftImg8bit/{stem}_leftImg8bit.png', street(0))
    save(root / f'leftImg8bit_foggy/{stem}_leftImg8bit_foggy_beta_0.02.png', street(0))
    ids = paint(np.zeros((HEIGHT, WIDTH), np.uint16), box, 26000 + number)
    save(root / f'gtFine/{stem}_gtFine_instanceIds.png', ids)


def bdd100k(root, number, split, box):
    edges = dict(zip(('x1', 'y1', 'x2', 'y2'), (box[0], box[1], box[2] - 1, box[3] - 1)))
    frames = [{'objects': [{'category': 'car', 'box2d': edges}]}]
    frame = {'name': str(number), 'attributes': {'timeofday': 'daytime'}, 'frames': frames}
    save(root / f'images/100k/{split}/{number}.jpg', street(0))
    save(root / f'labels/100k/{split}/{number}.json', frame)


def add_row(path, header, *cells):
    save(path, (path.read_text() if path.exists() else header) + '\n' + ','.join(map(str, cells)))


def dicom(root, number, split, box):
    save_dicom(root / f'{number}.dcm', mammogram(0), PatientID=str(number))
    add_row(root / 'boxes.csv', 'file,x1,y1,x2,y2', number, *box)


def inbreast(root, number, split, box):
    save_dicom(root / f'AllDICOMs/{number}_p{number}_MG_L.dcm', mammogram(0))
    region = {'Name': 'Mass', 'Point_px': [str(box[:2]), str(box[2:])]}
    save(root / f'AllXML/{number}.xml', plistlib.dumps({'Images': [{'ROIs': [region]}]}).decode())
    add_row(root / 'INbreast.csv', 'File Name,Bi-Rads', number, 5)


def ddsm(root, number, split, box):
    save(root / f'whole{number}/1.png', street(0))
    save(root / f'mask{number}/1.png', paint(np.zeros((HEIGHT, WIDTH), np.uint8), box, 255))
    header = (
        'patient_id,left or right breast,image view,pathology,image file path,'
        'ROI mask file path,cropped image file path'
    )
    paths = f'whole{number}/a', f'mask{number}/a', f'mask{number}/b'
    for kind, pathology in (('mass', 'MALIGNANT'), ('calc', 'BENIGN')):
        table = root / f'{kind}_case_description_{split.replace("val", "test")}_set.csv'
        add_row(table, header, f'P_{number}', 'LEFT', 'CC', pathology, *paths)


def rsna(root, number, split, box):
    path = root / f'instances_{split}.json'
    empty = {'images': [], 'annotations': [], 'categories': [{'id': 1, 'name': 'mal'}]}
    coco = json.loads(path.read_text()) if path.exists() else empty
    coco['images'].append({'id': number, 'file_name': f'{number}_1.png'})
    coco['annotations'].append({'image_id': number, 'category_id': 1, 'bbox': as_bbox(box)})
    save(path, coco)
    save(root / f'{split}/{number}_1.png', street(0))


WRITERS = {
    writer.__name__: writer
    for writer in (yolo, voc, sim10k, kitti, cityscapes, bdd100k, dicom, inbreast, ddsm)
} | {'foggy-cityscapes': cityscapes, 'rsna-bsd1k': rsna}
OWN_SPLITS = ('sim10k', 'kitti', 'dicom', 'inbreast')


def as_bbox(box):
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]]


@pytest.mark.parametrize('seed', range(3))
@pytest.mark.parametrize('dataset', miniatures.MINIATURES)
def test_every_box_comes_back_on_its_image_and_in_its_split(run, raw, dataset, seed):
    rng = random.Random(f'{dataset} {seed}')
    splits = ['train', 'val', *rng.choices(['train', 'val'], k=6)]
    written = []
    for number, split in enumerate(splits):
        (x1, x2), (y1, y2) = (sorted(rng.sample(range(side + 1), 2)) for side in (WIDTH, HEIGHT))
        box = (x1, y1, x2, y2) if number else (0, 0, WIDTH, HEIGHT)
        WRITERS[dataset](raw, number, split, box)
        written.append((number, split, as_bbox(box)))

    found = []
    for split, coco in run(dataset, raw).coco.items():
        names = {image['id']: image['file_name'].rpartition('/')[2] for image in coco['images']}
        assert len(names) == len(coco['annotations'])
        for box in coco['annotations'] if split != 'all' else ():
            # The number is in the file's name or, for these two, is its place in path order.
            by_order = dataset in ('dicom', 'ddsm')
            number = box['image_id'] - 1 if by_order else int(names[box['image_id']][0])
            found.append((number, splits[number] if dataset in OWN_SPLITS else split, box['bbox']))
    assert sorted(found) == written
