"""RSNA-BSD1K, in D-MASTER's COCO form or Grounded Teacher's VOC form."""

from collections import defaultdict
from pathlib import Path

from mmsfdaca.coco import Annotations, read_annotations
from mmsfdaca.datasets.converters.layout import find, images_named, images_under
from mmsfdaca.datasets.converters.mammograms import (
    MALIGNANT,
    keep_patients_apart,
    patient_in,
    read_voc_release,
)
from mmsfdaca.datasets.converters.plan import Box, Labels, Plan, Sample
from mmsfdaca.datasets.converters.splits import usual_split
from mmsfdaca.errors import InputError

# The challenge stores PATIENT/IMAGE.dcm, which copies flatten to PATIENT_IMAGE.png.
_PATIENT = r'(?:^|/)(\d+)[/_@-]\d+\.\w+$'
_FILES = {
    'train': ('instances_train.json', 'instances_train2017.json', 'instances_full.json'),
    'val': ('instances_val.json', 'instances_val2017.json'),
}


def plan(raw_dir: Path) -> Plan:
    plan = read_voc_release('rsna-bsd1k', raw_dir, _PATIENT) or _read_coco_release(raw_dir)
    plan.notes.append('Published for the whole set: 1,000 images, 200 with a malignant lesion')
    return keep_patients_apart(plan)


def _read_coco_release(raw_dir: Path) -> Plan:
    files = {split: find(raw_dir, *names) for split, names in _FILES.items()}
    train, val = map(read_annotations, files.values())
    images = images_under(raw_dir)
    val_paths = _image_paths(val, 'val', images, raw_dir, {})
    # `full` may repeat val's images; those names mean val's files, even if train has copies.
    known = val_paths if files['train'].stem.endswith('full') else {}
    train_paths = _image_paths(train, 'train', images, raw_dir, known)
    splits = {'train': _samples(train, train_paths), 'val': _samples(val, val_paths)}
    return Plan('rsna-bsd1k', [MALIGNANT], splits, notes=train.warnings + val.warnings)


def _image_paths(
    coco: Annotations, split: str, images: list[Path], root: Path, known: dict[str, Path]
) -> dict[str, Path]:
    """An image in the split's own folder wins over one of the same name elsewhere."""
    own = {image.name: image for image in images if usual_split(image.parent.name) == split} | known
    rest = [image['file_name'] for image in coco.images if image['file_name'] not in own]
    return own | dict(zip(rest, images_named([(coco.source, name) for name in rest], images, root)))


def _samples(coco: Annotations, paths: dict[str, Path]) -> list[Sample]:
    names = _class_names(coco)
    boxes = defaultdict(list)
    columns = coco.boxes.images, coco.boxes.labels, coco.boxes.corners, coco.boxes.ignored
    for position, label, (x1, y1, x2, y2), crowd in zip(*(column.tolist() for column in columns)):
        boxes[position].append(Box(names[label], x1, y1, x2, y2, crowd))
    samples = []
    for position, image in enumerate(coco.images):
        name, size = image['file_name'], (image['width'], image['height'])
        patient = str(image.get('patient_id', '')) or patient_in(name, _PATIENT)
        labels = Labels(boxes[position], drawn_on=size if all(size) else None)
        samples.append(Sample(paths[name], labels, patient))
    return samples


def _class_names(coco: Annotations) -> list[str]:
    """Malignant is the class so named or, whatever its name, the only class with boxes."""
    used = {coco.classes[label] for label in coco.boxes.labels}
    malignant = {name for name in coco.classes if name.lower().startswith('mal')}
    if not malignant and len(used) > 1:
        raise InputError(f'cannot tell which class of {coco.source} is malignant: {coco.classes}')
    return [MALIGNANT if name in (malignant or used) else name for name in coco.classes]
