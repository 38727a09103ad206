"""RSNA-BSD1K, in D-MASTER's COCO form or Grounded Teacher's VOC form."""

from collections import defaultdict
from pathlib import Path

from mmsfdaca.datasets.converters.layout import FileIndex, find, images_under
from mmsfdaca.datasets.converters.mammograms import (
    MALIGNANT,
    keep_patients_apart,
    patient_in,
    read_voc_release,
)
from mmsfdaca.datasets.converters.plan import Box, Labels, Plan, Sample
from mmsfdaca.datasets.converters.text import parsing
from mmsfdaca.errors import InputError
from mmsfdaca.files import read_json

# The challenge stores PATIENT/IMAGE.dcm, which copies flatten to PATIENT_IMAGE.png.
_PATIENT = r'(?:^|/)(\d+)[/_@-]\d+\.\w+$'
_FILES = {
    'train': ('instances_train.json', 'instances_train2017.json', 'instances_full.json'),
    'val': ('instances_val.json', 'instances_val2017.json'),
}


def plan(raw_dir: Path) -> Plan:
    splits = read_voc_release(raw_dir, _PATIENT) or _read_coco_release(raw_dir)
    notes = ['Published for the whole set: 1,000 images, 200 of them with a malignant lesion']
    return keep_patients_apart(Plan('rsna-bsd1k', [MALIGNANT], splits, notes=notes))


def _read_coco_release(raw_dir: Path) -> dict[str, list[Sample]]:
    files = {split: find(raw_dir, *names) for split, names in _FILES.items()}
    index = FileIndex(images_under(raw_dir), raw_dir)
    val_paths: dict[str, Path] = {}
    val = _read_coco(files['val'], 'val', index, val_paths)
    # `full` may repeat val's images; those names then mean val's files, even if train has copies.
    is_full = files['train'].stem.endswith('full')
    train = _read_coco(files['train'], 'train', index, val_paths if is_full else {})
    return {'train': train, 'val': val}


def _read_coco(path: Path, split: str, index: FileIndex, paths: dict[str, Path]) -> list[Sample]:
    content = read_json(path)
    with parsing(path):
        names = _class_names(content, path)
        boxes = defaultdict(list)
        for item in content['annotations']:
            x, y, width, height = map(float, item['bbox'])
            name, crowd = names[str(item['category_id'])], bool(item.get('iscrowd'))
            boxes[str(item['image_id'])].append(Box(name, x, y, x + width, y + height, crowd))
        samples = []
        for image in content['images']:
            name = image['file_name'].replace('\\', '/')
            if name not in paths:
                guesses = (f'{split}/{name}', f'{split}2017/{name}')
                paths[name] = index.find(next((g for g in guesses if g in index), name), path)
            size = (int(image['width']), int(image['height'])) if image.get('width') else None
            patient = str(image.get('patient_id', '')) or patient_in(name, _PATIENT)
            samples.append(
                Sample(paths[name], Labels(boxes.pop(str(image['id']), ()), size), patient)
            )
    if boxes:
        raise InputError(f'{path} has boxes for the image id {next(iter(boxes))}, which it lacks')
    return samples


def _class_names(content: dict, path: Path) -> dict[str, str]:
    """Malignant is the class so named or, whatever its name, the only class with boxes."""
    names = {str(item['id']): item['name'] for item in content['categories']}
    used = {str(item['category_id']) for item in content['annotations']}
    if unknown := used - set(names):
        raise InputError(f'{path} has boxes of the category id {min(unknown)}, which it lacks')
    malignant = [key for key, name in names.items() if name.lower().startswith('mal')]
    if not malignant and len(used) > 1:
        raise InputError(f'cannot tell which class of {path} is malignant: {list(names.values())}')
    return names | dict.fromkeys(malignant or used, MALIGNANT)
