"""Any dataset in YOLO's text form, as Ultralytics, Darknet and annotation tools lay it out."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from mmsfdaca.datasets.converters.layout import files_under, images_under
from mmsfdaca.datasets.converters.pairing import pair_up, samples_of
from mmsfdaca.datasets.converters.plan import Box, Labels, Plan, Size
from mmsfdaca.datasets.converters.splits import add_splits
from mmsfdaca.datasets.converters.text import number, read_lines
from mmsfdaca.datasets.converters.yolo_settings import Settings
from mmsfdaca.errors import InputError, some_of

_FILES_CHECKED_FOR_POSE = 1000


def plan(raw_dir: Path, classes: Sequence[str] | None = None) -> Plan:
    settings = Settings(raw_dir)
    classes = classes or settings.class_names()
    listed = settings.subsets()
    images = sorted(set(images_under(raw_dir)).union(*listed.values()))
    # Listed images may lie outside the folder.
    nearby = (path for image in images for path in _usual_label_files(image) if path.is_file())
    label_files = sorted({*files_under(raw_dir, '.txt'), *nearby} - settings.files_read)
    label_of = pair_up(images, label_files, raw_dir)
    if not label_of:
        raise InputError(
            f'looked in {raw_dir} for images with a NAME.txt beside them, or in a `labels` folder '
            'that mirrors `images`, and found none'
        )

    is_pose = 'kpt_shape' in settings.values or _is_pose(label_of.values(), settings.is_yaml)
    notes = ['These are pose labels: their boxes are kept, and their keypoints left out'] * is_pose
    paired = set(label_of.values())
    folders = {path.parent for path in paired}
    if stray := [path for path in label_files if path.parent in folders and path not in paired]:
        notes.append(f'Left out {len(stray)} text file(s) with no image: {some_of(stray, 3)}')
    if repeated := sorted({name for name in classes if classes.count(name) > 1}):
        notes.append(f'Class numbers with one name became one class: {some_of(repeated)}')
    samples = samples_of(images, label_of, partial(read_labels, classes=classes, is_pose=is_pose))
    plan = Plan('yolo', list(dict.fromkeys(classes)), {}, notes=settings.notes + notes)
    return add_splits(plan, samples, listed, raw_dir)


def read_labels(path: Path, size: Size, classes: Sequence[str], is_pose: bool = False) -> Labels:
    """A line is a class number, then a centre and size or an outline, as shares of the image."""
    boxes, remarks = [], []
    for place, index, values in _rows(path):
        if index not in range(len(classes)):
            raise InputError(f'{place}: class {index:g} is not among the {len(classes)} names')
        if len(values) < 4:
            raise InputError(f'{place} has {len(values)} coordinates: neither a box nor an outline')
        if is_pose:
            values = values[:4]
        elif len(values) % 2:
            values.pop()
            remarks.append('the last number of a line, a confidence or a track id, was left out')
        if max(values) >= 2:
            raise InputError(f'{place}: coordinates must be shares of the image, not pixels')
        name = classes[int(index)]
        if len(values) == 4:
            x, y, width, height = values
            box = Box(name, x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        else:
            box = Box.around(name, zip(values[::2], values[1::2]))
        boxes.append(box.scaled(*size))
    return Labels(boxes, remarks=remarks)


def _rows(path: Path) -> Iterable[tuple[str, float, list[float]]]:
    for place, line in read_lines(path):
        index, *values = (number(field, place) for field in line.split())
        yield place, index, values


def _usual_label_files(image: Path) -> list[Path]:
    mirrored = Path('/labels/'.join(image.as_posix().rsplit('/images/', 1)))
    return [mirrored.with_suffix('.txt'), image.with_suffix('.txt')]


def _is_pose(label_files: Iterable[Path], has_yaml: bool) -> bool:
    """A box with keypoints can pass for an outline in one line, but hardly in all of them."""
    rows = (row for path in islice(label_files, _FILES_CHECKED_FOR_POSE) for row in _rows(path))
    long = {place: values for place, _, values in rows if len(values) > 5}
    if not long:
        return False
    if all(len(row) % 3 == 1 and set(row[6::3]) <= {0, 1, 2} for row in long.values()):
        return True  # each point has a visibility flag
    if not has_yaml and all(_fits_box(row, 2) or _fits_box(row, 3) for row in long.values()):
        raise InputError(
            f'{next(iter(long))} could be an outline, or a box with keypoints; add a data.yaml, '
            'with `kpt_shape` if it is the latter'
        )
    return False


def _fits_box(values: list[float], per_point: int) -> bool:
    """Whether the first four values are a box that holds the other points.

    In an outline, the third and fourth values are a point too, so those must lie outside it.
    """
    x, y, width, height, *rest = values

    def is_inside(across: float, down: float) -> bool:
        return abs(across - x) <= width / 2 and abs(down - y) <= height / 2

    points = [point for point in zip(rest[::per_point], rest[1::per_point]) if any(point)]
    is_whole = len(rest) % per_point == 0
    return is_whole and all(is_inside(*point) for point in points) and not is_inside(width, height)
