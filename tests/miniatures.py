"""Made-up miniatures of the public datasets, each in the layout of its download.

Every `write_*` function fills a folder and returns it, ready to be `mmsfdaca convert`'s RAW_DIR.
Boxes here are (x1, y1, x2, y2) as slices take them: from 0, with the far edges left out.
"""

import csv
import json
import plistlib
from pathlib import Path

import cv2
import numpy as np
from pydicom import Dataset
from pydicom.uid import DigitalMammographyXRayImageStorageForPresentation, generate_uid

WIDTH, HEIGHT = 128, 96
CAR, PERSON, CROWD, VAN = (10, 40, 60, 70), (70, 20, 86, 66), (96, 50, 120, 64), (90, 4, 124, 30)
LESION, BENIGN = (30, 20, 62, 44), (80, 50, 100, 80)
SECRET = 'Doe^Jane'  # in every DICOM header, so that tests can look for leaks


def save(path, content):
    """Write text, JSON or pixels, making the folders."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        cv2.imencode(path.suffix, content)[1].tofile(path)
    else:
        text = content if isinstance(content, str) else json.dumps(content)
        path.write_text(text, encoding='utf-8')
    return path


def save_dicom(path, pixels, photometric='MONOCHROME2', **fields):
    dicom = Dataset()
    dicom.SOPClassUID = DigitalMammographyXRayImageStorageForPresentation
    dicom.SOPInstanceUID = generate_uid(entropy_srcs=[str(path)])
    dicom.PatientName = SECRET
    dicom.set_pixel_data(pixels, photometric, 8 * pixels.itemsize, generate_instance_uid=False)
    dicom.update(fields)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    dicom.save_as(path, enforce_file_format=True)
    return path


def paint(image, box, value):
    x1, y1, x2, y2 = box
    image[y1:y2, x1:x2] = value
    return image


def street(seed, cars=(CAR,), people=(PERSON,)):
    image = np.random.default_rng(seed).integers(90, 130, (HEIGHT, WIDTH, 3), dtype=np.uint8)
    for box in cars:
        paint(image, box, (30, 30, 220))
    for box in people:
        paint(image, box, (220, 160, 20))
    return image


def mammogram(seed, lesions=(LESION,)):
    """12 bits in 16, as scanners write them."""
    image = np.random.default_rng(seed).integers(200, 900, (HEIGHT, WIDTH), dtype=np.uint16)
    for box in lesions:
        paint(image, box, 3800)
    return image


def corners(box):
    """The outline through a box's corner pixels."""
    x1, y1, x2, y2 = box
    return [[x1, y1], [x2 - 1, y1], [x2 - 1, y2 - 1], [x1, y2 - 1]]


def voc_xml(objects, size=(WIDTH, HEIGHT)):
    """Each object is a name, a box and optionally more XML."""
    items = ''.join(
        f'<object><name>{name}</name>{"".join(more)}<bndbox><xmin>{x1 + 1}</xmin>'
        f'<ymin>{y1 + 1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n'
        for name, (x1, y1, x2, y2), *more in objects
    )
    return (
        f'<annotation><filename>stale.jpg</filename>\n<size><width>{size[0]}</width>'
        f'<height>{size[1]}</height></size>\n{items}</annotation>\n'
    )


# Each split ends in an image without objects.
_CITY_FRAMES = {
    'train': [
        'alpha_000000_000019',
        'alpha_000001_000019',
        'beta_000000_000019',
        'beta_000001_000019',
    ],
    'val': ['gamma_000000_000019', 'gamma_000001_000019', 'gamma_000002_000019'],
}


def _city_frames():
    """Yield the path stem below a top folder, the image, and whether it has objects."""
    for split, stems in _CITY_FRAMES.items():
        for seed, stem in enumerate(stems):
            busy = stem != stems[-1]
            image = street(seed) if busy else street(seed, (), ())
            yield f'{split}/{stem.split("_")[0]}/{stem}', image, busy


def _write_gt_fine(root):
    for stem, _, busy in _city_frames():
        ids = np.full((HEIGHT, WIDTH), 7, np.uint16)
        objects = [{'label': 'road', 'polygon': corners((0, 0, WIDTH, HEIGHT))}]
        if busy:
            for box, value in ((CAR, 26003), (PERSON, 24000), (CROWD, 26), (VAN, 29000)):
                paint(ids, box, value)
            objects += [
                {'label': 'car', 'polygon': [*corners(CAR), [-6, 50]]},  # its nose is hidden
                {'label': 'person', 'polygon': corners(PERSON)},
                {'label': 'cargroup', 'polygon': corners(CROWD)},
                {'label': 'caravan', 'polygon': corners(VAN)},
                {'label': 'bus', 'polygon': corners(VAN), 'deleted': 1},
            ]
        polygons = {'imgHeight': HEIGHT, 'imgWidth': WIDTH, 'objects': objects}
        save(root / f'gtFine/{stem}_gtFine_instanceIds.png', ids)
        save(root / f'gtFine/{stem}_gtFine_polygons.json', polygons)


def write_cityscapes(root):
    root = Path(root)
    _write_gt_fine(root)
    for stem, image, _ in _city_frames():
        save(root / f'leftImg8bit/{stem}_leftImg8bit.png', image)
    return root


def write_foggy_cityscapes(root):
    """With Cityscapes' `gtFine` beside it."""
    root = Path(root)
    _write_gt_fine(root)
    for stem, image, _ in _city_frames():
        for level in (0.005, 0.01, 0.02):
            foggy = (image + (230.0 - image) * 25 * level).astype(np.uint8)
            save(root / f'leftImg8bit_foggy/{stem}_leftImg8bit_foggy_beta_{level}.png', foggy)
    return root


def write_kitti(root):
    root = Path(root)
    objects = [('Car', CAR), ('Pedestrian', PERSON), ('Van', VAN), ('DontCare', CROWD)]
    for number in range(4):
        present = objects if number < 3 else objects[1:2]
        lines = [
            f'{name} 0.00 0 1.50 {x1:.2f} {y1:.2f} {x2:.2f} {y2:.2f} 1.5 1.6 3.9 2 1.7 20 1.55\n'
            for name, (x1, y1, x2, y2) in present
        ]
        image = street(number, [CAR] if number < 3 else [])
        save(root / f'training/label_2/{number:06d}.txt', ''.join(lines))
        save(root / f'training/image_2/{number:06d}.png', image[:, : WIDTH - number])  # sizes vary
    save(root / 'testing/image_2/000000.png', street(9))
    return root


def write_sim10k(root):
    folder = Path(root) / 'VOC2012'
    stems = [str(3000001 + number) for number in range(4)]
    for seed, stem in enumerate(stems):
        cars = [CAR] if stem != stems[-1] else []
        save(folder / f'JPEGImages/{stem}.jpg', street(seed, cars))
        objects = [*(('car', box) for box in cars), ('person', PERSON)]
        save(folder / f'Annotations/{stem}.xml', voc_xml(objects))
    save(folder / 'ImageSets/Main/trainval10k.txt', '\n'.join(stems))
    return Path(root)


def write_bdd100k(root, release='2018'):
    """`release` is '2018', 'det_20' or 'per-image'. Each split has three daytime images."""
    folder = Path(root) / 'bdd100k'

    def label(category, box, **attributes):
        x1, y1, x2, y2 = box
        edges = {'x1': x1, 'y1': y1, 'x2': x2 - 1, 'y2': y2 - 1}
        return {'id': 0, 'category': category, 'attributes': attributes, 'box2d': edges}

    labels = [label('car', CAR), label('traffic sign', VAN)]
    if release == 'det_20':
        labels += [label('pedestrian', PERSON), label('other vehicle', CROWD)]
    else:
        labels += [label('person', PERSON), {'id': 1, 'category': 'lane', 'poly2d': []}]
    scenes = [
        ('daytime', 'clear', labels),
        ('daytime', 'rainy', labels),
        ('daytime', 'clear', None),
        ('night', 'clear', labels),
        ('dawn/dusk', 'partly cloudy', labels),
    ]
    for split in ('train', 'val'):
        frames = []
        for seed, (time, weather, objects) in enumerate(scenes):
            stem = f'{split}0000-{seed:08d}'
            image = street(seed) if objects else street(seed, (), ())
            save(folder / f'images/100k/{split}/{stem}.jpg', image)
            attributes = {'weather': weather, 'scene': 'city street', 'timeofday': time}
            frames.append({'name': f'{stem}.jpg', 'attributes': attributes, 'labels': objects})
            if release == 'per-image':
                frame = {'name': stem, 'attributes': attributes, 'frames': [{'objects': objects}]}
                save(folder / f'labels/100k/{split}/{stem}.json', frame)
        if release == '2018':
            save(folder / f'labels/bdd100k_labels_images_{split}.json', frames)
        elif release == 'det_20':
            save(folder / f'labels/det_20/det_{split}.json', frames)
    return Path(root)


def write_inbreast(root):
    """Four patients, each with a malignant view and a benign or normal one."""
    folder = Path(root) / 'INbreast Release 1.0'
    rows = ['Patient ID;Patient age;Laterality;View;Acquisition date;File Name;ACR;Bi-Rads']
    for number, grade in enumerate(['4a', '1', '5', '2', '6', '3', '4c', '1']):
        image_id, side = 20000000 + number, 'LR'[number % 2]
        lesion = None if grade == '1' else BENIGN if number % 2 else LESION
        name = f'{image_id}_{f"a{number // 2}" * 8}_MG_{side}_CC_ANON.dcm'
        save_dicom(folder / 'AllDICOMs' / name, mammogram(number, [lesion] if lesion else []))
        rows.append(f'removed;removed;{side};CC;201001;{image_id};2;{grade}')
        if lesion:
            x1, y1, x2, y2 = lesion
            outline = [f'({x:.6f}, {y:.6f})' for x, y in ((x1, y1), (x2, y1 + 3), (x1 + 5, y2))]
            regions = [
                {'Name': 'Espiculated Region' if grade == '5' else 'Mass', 'Point_px': outline},
                {'Name': 'Calcification', 'Point_px': ['(5.000000, 6.000000)']},
            ]
            content = plistlib.dumps({'Images': [{'NumberOfROIs': 2, 'ROIs': regions}]})
            save(folder / f'AllXML/{image_id}.xml', content.decode())
    save(folder / 'AllDICOMs/inbreastBuildDataset.m', '% a stray script')
    save(folder / 'INbreast.csv', '\n'.join(rows) + '\n')
    return Path(root)


_DDSM_CASES = [  # table, split, patient, view, malignant
    ('mass', 'train', 1, 'LEFT_CC', True),
    ('calc', 'train', 1, 'LEFT_CC', False),  # the same view in both tables
    ('mass', 'train', 1, 'LEFT_MLO', True),  # mask and crop are swapped
    ('mass', 'train', 2, 'RIGHT_CC', False),
    ('calc', 'train', 3, 'LEFT_CC', True),  # the mask is half the size
    ('calc', 'train', 4, 'RIGHT_CC', True),  # this patient is in a test table too
    ('mass', 'test', 4, 'LEFT_CC', True),
    ('calc', 'test', 5, 'LEFT_MLO', False),
]


def write_ddsm(root, form='tcia'):
    """`form` is 'tcia' for the DICOM download or 'jpeg' for the JPEG copy."""
    root = Path(root)
    tables = {}

    def save_series(case, series, images):
        for number, pixels in enumerate(images, start=1):
            if form == 'tcia':
                folder = root / f'manifest-1/CBIS-DDSM/{case}/08-29-2017-DDSM-NA-1/1.000000-images'
                save_dicom(folder / f'1-{number}.dcm', pixels)
            else:
                eight_bits = pixels if pixels.dtype == np.uint8 else (pixels >> 4).astype(np.uint8)
                save(root / f'jpeg/{series}/{number}-100.jpg', eight_bits)
        return f'{case}/1.3.6.0/{series}'

    for seed, (kind, split, number, view, malignant) in enumerate(_DDSM_CASES):
        patient, box = f'P_{number:05d}', LESION if malignant else BENIGN
        case = f'{kind.title()}-{"Training" if split == "train" else "Test"}_{patient}_{view}'
        image, mask = mammogram(seed, [box]), paint(np.zeros((HEIGHT, WIDTH), np.uint8), box, 255)
        pair = [
            image[box[1] - 4 : box[3], box[0] : box[2]],
            mask[::2, ::2] if number == 3 else mask,
        ]
        whole = save_series(case, f'1.3.6.{seed}.1', [image])
        region = save_series(f'{case}_1', f'1.3.6.{seed}.2', pair[::-1] if 'MLO' in view else pair)
        pathology = 'MALIGNANT' if malignant else 'BENIGN_WITHOUT_CALLBACK'
        paths = [f'{whole}/000000.dcm', f'{region}/000000.dcm', f'{region}/000001.dcm\n']
        row = [patient, 2, *view.split('_'), 1, kind, 'A', 'B', 4, pathology, 3, *paths]
        tables.setdefault(f'{kind}_case_description_{split}_set.csv', []).append(row)

    header = (
        'patient_id,breast_density,left or right breast,image view,abnormality id,abnormality type,'
        'shape,margins,assessment,pathology,subtlety,image file path,cropped image file path,'
        'ROI mask file path\n'
    )
    for name, rows in tables.items():
        with save(root / ('' if form == 'tcia' else 'csv') / name, header).open('a') as file:
            csv.writer(file, lineterminator='\n').writerows(rows)
    return root


def write_rsna_bsd1k(root, form='coco'):
    """`form` is 'coco' or 'voc'. Patient 14 has an image in each split."""
    stems = {'train': ['11_1', '11_2', '12_3', '13_4', '14_5'], 'val': ['14_6', '15_7']}
    healthy = ('11_2', '15_7')
    folder = Path(root) / ('rsna-bsd1k' if form == 'coco' else 'RSNA/VOC2007')
    for split in stems:
        for seed, stem in enumerate(stems[split]):
            lesions = [] if stem in healthy else [LESION]
            images = f'images/{split}' if form == 'coco' else 'JPEGImages'
            save(folder / f'{images}/{stem}.png', (mammogram(seed, lesions) >> 4).astype(np.uint8))
            if form == 'voc':
                save(folder / f'Annotations/{stem}.xml', voc_xml(('mal', box) for box in lesions))
        if form == 'voc':
            save(folder / f'ImageSets/Main/{split}.txt', '\n'.join(stems[split]))
    if form == 'coco':
        x1, y1, x2, y2 = LESION
        for name, listed in (('full', stems['train'] + stems['val']), ('val', stems['val'])):
            images = [
                {'id': number, 'file_name': f'{stem}.png', 'width': WIDTH, 'height': HEIGHT}
                for number, stem in enumerate(listed)
            ]
            boxes = [
                {'id': n, 'image_id': n, 'category_id': 1, 'bbox': [x1, y1, x2 - x1, y2 - y1]}
                for n, stem in enumerate(listed)
                if stem not in healthy
            ]
            coco = {
                'images': images,
                'annotations': boxes,
                'categories': [{'id': 1, 'name': 'mal'}],
            }
            save(folder / f'annotations/instances_{name}.json', coco)
    return Path(root)


def write_voc(root):
    folder = Path(root) / 'VOCdevkit/VOC2007'
    head = voc_xml([('head', VAN)]).splitlines()[2].replace('object>', 'part>')
    objects = [('person', PERSON, head), ('car', CAR), ('car', CROWD, '<difficult>1</difficult>')]
    for seed, stem in enumerate('abc'):
        save(folder / f'JPEGImages/{stem}.jpg', street(seed))
        save(folder / f'SegmentationClass/{stem}.png', street(seed))
        save(folder / f'Annotations/{stem}.xml', voc_xml(objects))
    save(folder / 'ImageSets/Main/train.txt', 'a\nb\n')
    save(folder / 'ImageSets/Main/val.txt', 'c\n')
    return Path(root)


def write_yolo(root):
    root = Path(root)
    lines = [
        f'{index} {(x1 + x2) / 2 / WIDTH} {(y1 + y2) / 2 / HEIGHT} {(x2 - x1) / WIDTH} '
        f'{(y2 - y1) / HEIGHT}\n'
        for index, (x1, y1, x2, y2) in enumerate([PERSON, CAR])
    ]
    for seed, name in enumerate(['train/a', 'train/b', 'val/c']):
        save(root / f'images/{name}.jpg', street(seed))
        save(root / f'labels/{name}.txt', ''.join(lines))
    save(root / 'images/train/background.jpg', street(3, (), ()))
    settings = 'path: /elsewhere\ntrain: images/train\nval: images/val\nnames: {1: car, 0: person}'
    save(root / 'data.yaml', settings)
    return root


def write_dicom(root):
    """Five patients with two files each, one of them without an extension or a box."""
    root = Path(root)
    rows = ['file,x1,y1,x2,y2,class']
    for number in range(5):
        folder, patient = f'{SECRET} {number}', f'HOSPITAL-{number}'
        save_dicom(root / folder / 'left.dcm', mammogram(number), PatientID=patient)
        save_dicom(root / folder / 'IM0002', mammogram(number, []), PatientID=patient)
        rows.append(f'{folder}/left.dcm,{",".join(map(str, LESION))},mass')
    save(root / 'boxes.csv', '\n'.join(rows) + '\n')
    return root


MINIATURES = {
    'cityscapes': write_cityscapes,
    'foggy-cityscapes': write_foggy_cityscapes,
    'kitti': write_kitti,
    'sim10k': write_sim10k,
    'bdd100k': write_bdd100k,
    'inbreast': write_inbreast,
    'ddsm': write_ddsm,
    'rsna-bsd1k': write_rsna_bsd1k,
    'voc': write_voc,
    'yolo': write_yolo,
    'dicom': write_dicom,
}
