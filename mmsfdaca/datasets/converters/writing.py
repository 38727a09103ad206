"""Carrying out a plan: open every image on all cores, then write one COCO file per split."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import cv2

from mmsfdaca.datasets.converters.layout import require_files
from mmsfdaca.datasets.converters.plan import Box, Plan, Sample, Size
from mmsfdaca.datasets.images import is_dicom, read_header, read_image
from mmsfdaca.datasets.progress import with_progress
from mmsfdaca.errors import some_of
from mmsfdaca.files import refuse_to_overwrite, write_json


class Converted(NamedTuple):
    image: dict[str, Any]
    boxes: list[Box]
    remarks: list[str]


def write_coco(
    plan: Plan, out: Path, info: dict[str, Any], overwrite: bool, workers: int | None
) -> dict[str, Any]:
    """Write the files and return their counts and the notes for the user."""
    samples = {sample.image: sample for split in plan.splits.values() for sample in split}
    paths = sorted(samples)
    files = {split: out / f'{plan.name}_{split}.json' for split in plan.splits}
    png_folder = out / f'{plan.name}_images'
    refuse_to_overwrite(*files.values(), png_folder, overwrite=overwrite)
    require_files(paths, 'the labelled images')
    out.mkdir(parents=True, exist_ok=True)

    ordered = [samples[path] for path in paths]
    converted = dict(zip(paths, _convert_all(ordered, png_folder, workers)))
    # A serial number, unlike a hash, cannot be traced back by trying every hospital number.
    pseudonyms: dict[str, str] = {}
    for sample in ordered:
        if sample.patient is not None:
            pseudonym = pseudonyms.setdefault(sample.patient, f'patient-{len(pseudonyms) + 1:05d}')
            converted[sample.image].image['patient_id'] = pseudonym

    found = Counter(box.name for item in converted.values() for box in item.boxes)
    classes = sorted(found) if plan.classes is None else plan.classes
    splits = {}
    for split, members in plan.splits.items():
        items = [converted[path] for path in sorted({sample.image for sample in members})]
        write_json(files[split], {'info': info, **_coco(items, classes)})
        splits[split] = {
            'file': str(files[split]),
            **_counts(items, classes),
            'published': dict(plan.published.get(split, {})),
        }
    notes = [*plan.notes, *_remarks(converted), *_class_notes(found, classes)]
    return {'name': plan.name, 'splits': splits, 'notes': notes}


def _convert_all(samples: list[Sample], png_folder: Path, workers: int | None) -> list[Converted]:
    out = png_folder.parent.resolve()
    # The pictures wait in a draft folder, so that a failure leaves an earlier result as it was.
    with (
        TemporaryDirectory(prefix='.draft-', dir=out) as drafts,
        ProcessPoolExecutor(workers, initializer=cv2.setNumThreads, initargs=(0,)) as pool,
    ):
        convert = partial(_convert, png_folder=out / png_folder.name, drafts=Path(drafts))
        results = pool.map(convert, samples, count(1), chunksize=1 + len(samples) // 1000)
        converted = list(with_progress(results, 'Converting', len(samples)))
        for draft in list(Path(drafts).iterdir()):
            png_folder.mkdir(exist_ok=True)
            draft.replace(png_folder / draft.name)
    return converted


def _convert(sample: Sample, image_id: int, png_folder: Path, drafts: Path) -> Converted:
    width, height, _ = read_header(sample.image)
    labels = sample.labels((width, height)) if callable(sample.labels) else sample.labels
    remarks = list(labels.remarks)
    if labels.drawn_on not in (None, (width, height)):
        remarks.append('the labels state another image size, so check that the boxes fit')
    clipped = [_clip(box, (width, height)) for box in labels.boxes]
    boxes = [box for box in clipped if box.x2 > box.x1 and box.y2 > box.y1]
    if len(boxes) < len(clipped):
        remarks.append('a box with no area inside the image was dropped')

    path = sample.image
    if is_dicom(path):
        path = png_folder / f'{sample.public_name or f"{image_id:06d}"}.png'
        _save_png(sample.image, drafts / path.name)
    file_name = Path(os.path.relpath(path, png_folder.parent)).as_posix()
    image = {'id': image_id, 'file_name': file_name, 'width': width, 'height': height}
    return Converted(image, boxes, remarks)


def _clip(box: Box, size: Size) -> Box:
    return box._replace(
        x1=max(box.x1, 0), y1=max(box.y1, 0), x2=min(box.x2, size[0]), y2=min(box.y2, size[1])
    )


def _save_png(dicom: Path, png: Path) -> None:
    """Pixels alone: no header field goes with them, and they load faster than DICOM."""
    pixels = read_image(dicom)
    is_grey = (pixels == pixels[..., :1]).all()
    cv2.imencode('.png', pixels[..., 0] if is_grey else pixels)[1].tofile(png)


def _coco(items: list[Converted], classes: Sequence[str]) -> dict[str, Any]:
    category_ids = {name: number for number, name in enumerate(classes, start=1)}
    kept = [(item.image, box) for item in items for box in item.boxes if box.name in category_ids]
    annotations = []
    for number, (image, box) in enumerate(kept, start=1):
        width, height = box.x2 - box.x1, box.y2 - box.y1
        annotations.append(
            {
                'id': number,
                'image_id': image['id'],
                'category_id': category_ids[box.name],
                'bbox': [round(value, 3) for value in (box.x1, box.y1, width, height)],
                'area': round(width * height, 3),
                'iscrowd': int(box.crowd),
            }
        )
    return {
        'categories': [{'id': number, 'name': name} for name, number in category_ids.items()],
        'images': [item.image for item in items],
        'annotations': annotations,
    }


def _counts(items: list[Converted], classes: Sequence[str]) -> dict[str, Any]:
    boxes = Counter((box.name, box.crowd) for item in items for box in item.boxes)
    return {
        'images': len(items),
        'boxes': {name: boxes[name, False] for name in classes},
        'crowds': sum(boxes[name, True] for name in classes),
    }


def _remarks(converted: dict[Path, Converted]) -> list[str]:
    concerned = defaultdict(list)
    for path, item in converted.items():
        for remark in dict.fromkeys(item.remarks):
            concerned[remark].append(path)
    return [
        f'In {len(paths)} image(s) {remark}: {some_of(paths, 3)}'
        for remark, paths in concerned.items()
    ]


def _class_notes(found: Counter[str], classes: Sequence[str]) -> list[str]:
    others = [f'{name} ({total:,})' for name, total in found.most_common() if name not in classes]
    return [f'Boxes of other classes were left out: {some_of(others, 12)}'] if others else []
