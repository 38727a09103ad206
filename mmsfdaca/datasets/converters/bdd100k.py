"""BDD100K, in Cityscapes' classes: `images/100k` with the 2018 or the det_20 labels."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from mmsfdaca.datasets.converters.cityscapes import CLASSES, SPLITS
from mmsfdaca.datasets.converters.layout import files_under, find, find_if_there
from mmsfdaca.datasets.converters.plan import Box, Labels, Plan, Sample
from mmsfdaca.datasets.converters.text import number, parsing
from mmsfdaca.datasets.progress import with_progress
from mmsfdaca.errors import InputError, one_of
from mmsfdaca.files import read_json

ANY = 'any'
TIMES_OF_DAY = ('daytime', 'night', 'dawn/dusk', 'undefined')
WEATHERS = ('clear', 'overcast', 'partly cloudy', 'rainy', 'snowy', 'foggy', 'undefined')

# The 2018 labels come as one file a split, or as a folder with one file an image.
_LABEL_PATTERNS = {
    '2018': ('bdd100k_labels_images_{}.json', 'labels/100k/{}', '*labels*/100k/{}'),
    'det_20': ('det_{}.json',),
}
_NAMES = {'pedestrian': 'person', 'bike': 'bicycle', 'motor': 'motorcycle'}
_IGNORE_REGIONS = {'other person': 'person', 'other vehicle': 'car', 'trailer': 'truck'}
_PUBLISHED = {
    'bdd100k-daytime': {'train': {'images': 36728}, 'val': {'images': 5258}},
    'bdd100k': {'train': {'images': 69863}, 'val': {'images': 10000}},
}


def plan(
    raw_dir: Path,
    time_of_day: Sequence[str] = ('daytime',),
    weather: Sequence[str] = (ANY,),
    release: str | None = None,
    splits: Sequence[str] = SPLITS,
) -> Plan:
    times = _chosen(time_of_day, TIMES_OF_DAY, 'time of day')
    weathers = _chosen(weather, WEATHERS, 'weather')
    release = release or _release_at(raw_dir, splits[0])
    one_of(_LABEL_PATTERNS, 'the release', release)
    places = {
        split: (_find_images(raw_dir, split), _find_labels(raw_dir, split, [release]))
        for split in splits
    }
    found = {}
    for split, (images, labels) in places.items():
        with parsing(labels):
            found[split] = [
                Sample(images / Path(frame['name']).with_suffix('.jpg'), labels_of(frame))
                for frame in _frames(labels)
                if _has(frame, 'timeofday', times) and _has(frame, 'weather', weathers)
            ]
        if not found[split]:
            raise InputError(f'no image in {labels} has that time of day and weather')
    filters = ['+'.join(values) for values in (times, weathers) if values]
    name = '-'.join(['bdd100k', *filters]).replace('/', '-').replace(' ', '-')
    notes = [f'Used the {release} labels']
    return Plan(name, CLASSES, found, _PUBLISHED.get(name, {}), {'release': release}, notes)


def labels_of(frame: dict[str, Any]) -> Labels:
    items = frame['frames'][0]['objects'] if 'frames' in frame else frame.get('labels')
    boxes = []
    for item in items or ():
        if edges := item.get('box2d'):  # lanes and drivable areas have none
            category = item['category']
            name = (_NAMES | _IGNORE_REGIONS).get(category, category)
            crowd = category in _IGNORE_REGIONS or (item.get('attributes') or {}).get('crowd')
            x1, y1, x2, y2 = (
                number(str(edges[edge]), frame['name']) for edge in ('x1', 'y1', 'x2', 'y2')
            )
            # BDD100K's own tools count both end pixels.
            boxes.append(Box(name, x1, y1, x2 + 1, y2 + 1, bool(crowd)))
    return Labels(boxes)


def _chosen(values: Sequence[str], allowed: Sequence[str], what: str) -> list[str]:
    """The values in a fixed order, or none if any will do."""
    for value in values:
        one_of((*allowed, ANY), f'the {what}', value)
    return [] if ANY in values else [value for value in allowed if value in values]


def _has(frame: dict[str, Any], attribute: str, values: list[str]) -> bool:
    return not values or (frame.get('attributes') or {}).get(attribute, 'undefined') in values


def _release_at(raw_dir: Path, split: str) -> str:
    is_det_20 = _find_labels(raw_dir, split, _LABEL_PATTERNS).name.startswith('det_')
    return 'det_20' if is_det_20 else '2018'


def _find_images(raw_dir: Path, split: str) -> Path:
    return find(raw_dir, f'images/100k/{split}', f'*images*/100k/{split}', f'100k/{split}')


def _find_labels(raw_dir: Path, split: str, releases: Iterable[str]) -> Path:
    patterns = [pattern.format(split) for name in releases for pattern in _LABEL_PATTERNS[name]]
    if found := find_if_there(raw_dir, *patterns):
        return found
    # Unpacked into one folder, the per-image files land among the images.
    mixed = find_if_there(raw_dir, f'100k/{split}')
    if '2018' in releases and mixed and any(mixed.glob('*.json')):
        return mixed
    return find(raw_dir, *patterns)


def _frames(labels: Path) -> Iterable[dict[str, Any]]:
    if labels.is_file():
        content = read_json(labels)
        return content['frames'] if isinstance(content, dict) else content
    files = files_under(labels, '.json')
    return map(read_json, with_progress(files, 'Reading labels', len(files)))
