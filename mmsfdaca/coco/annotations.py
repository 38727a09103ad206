"""Reading a COCO annotation file."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mmsfdaca.coco.boxes import Boxes
from mmsfdaca.coco.names import distinct_classes, locate_classes
from mmsfdaca.coco.records import Records, id_key
from mmsfdaca.errors import InputError, some_of
from mmsfdaca.files import PathLike, read_json

# Rounded coordinates overshoot the image by less than this many pixels; such a file is clean.
EDGE_TOLERANCE = 0.5


@dataclass(frozen=True)
class Annotations:
    source: str  # what messages call these annotations
    images: list[dict]  # the file's entries; `width` and `height` are 0 where it gives none
    classes: list[str]
    boxes: Boxes
    class_of_id: dict[str, str] = field(default_factory=dict)
    clipped: bool = False
    warnings: tuple[str, ...] = ()

    @property
    def image_sizes(self) -> np.ndarray:
        sizes = np.array([(image['width'], image['height']) for image in self.images])
        return np.where(sizes > 0, sizes, np.inf)

    def locate_ids(self, ids: Sequence[object]) -> list[int]:
        """The position of each image id, or -1."""
        positions = {id_key(image['id']): at for at, image in enumerate(self.images)}
        return [positions.get(id_key(value), -1) for value in ids]


def read_annotations(path: PathLike) -> Annotations:
    content = read_json(path)
    if not isinstance(content, dict) or not content.get('images'):
        raise InputError(f'{path} is not a COCO annotation file: it lists no "images"')
    images, categories, objects = (
        Records(content.get(section) or [], f'"{section}" of {path}')
        for section in ('images', 'categories', 'annotations')
    )
    image_of_id, category_of_id = _unique_ids(images), _unique_ids(categories)
    names = [str(name) for name in categories.column('name')]
    classes = distinct_classes(names)
    has_score = np.array([entry.get('score') is not None for entry in objects.entries], bool)
    boxes = Boxes(
        images=objects.positions('image_id', _listed(image_of_id, 'images', path)),
        labels=objects.positions('category_id', _listed(category_of_id, 'categories', path)),
        corners=objects.corners(),
        scores=np.where(has_score, objects.numbers('score', 0), np.nan),
        ignored=(objects.numbers('iscrowd', 0) != 0) | (objects.numbers('ignore', 0) != 0),
    ).relabelled(locate_classes(names, classes))
    class_of_id = dict(zip(category_of_id, names))
    return _tidied(Annotations(str(path), _image_entries(images), classes, boxes, class_of_id))


def _unique_ids(records: Records) -> dict[str, int]:
    ids = [id_key(value) for value in records.column('id')]
    if repeated := [key for key, count in Counter(ids).items() if count > 1]:
        raise InputError(f'{records.where} uses an id more than once: {some_of(repeated)}')
    return {key: position for position, key in enumerate(ids)}


def _listed(
    positions: dict[str, int], section: str, path: PathLike
) -> Callable[[list[str]], list[int]]:
    def locate(ids: list[str]) -> list[int]:
        if unknown := [value for value in ids if id_key(value) not in positions]:
            raise InputError(
                f'{path} has annotations for ids that its "{section}" lacks: {some_of(unknown)}'
            )
        return [positions[id_key(value)] for value in ids]

    return locate


def _image_entries(images: Records) -> list[dict]:
    names = [str(name).replace('\\', '/') for name in images.column('file_name', '')]
    widths, heights = images.numbers('width', 0), images.numbers('height', 0)
    return [
        {**entry, 'file_name': name, 'width': round(width), 'height': round(height)}
        for entry, name, width, height in zip(images.entries, names, widths, heights)
    ]


def _tidied(annotations: Annotations) -> Annotations:
    """Cut the boxes to their images, drop those with no area, and say so."""
    boxes, warnings = annotations.boxes, []
    inside = boxes.clipped(annotations.image_sizes)
    off_edge = int((abs(inside.corners - boxes.corners) > EDGE_TOLERANCE).any(axis=1).sum())
    if off_edge:
        boxes = inside
        warnings.append(f'{annotations.source}: boxes cut to the edge of their image: {off_edge}')
    has_area = boxes.sizes.min(axis=1) > 0
    if empty := int((~has_area).sum()):
        warnings.append(f'{annotations.source}: boxes left out for having no area: {empty}')
    return replace(
        annotations, boxes=boxes[has_area], clipped=off_edge > 0, warnings=tuple(warnings)
    )
