"""SIM10k: the cars of `VOC2012/JPEGImages` and `VOC2012/Annotations`, all for training."""

from pathlib import Path

from mmsfdaca.datasets.converters import voc
from mmsfdaca.datasets.converters.layout import find, require_files
from mmsfdaca.datasets.converters.plan import Labels, Plan, Size


def plan(raw_dir: Path) -> Plan:
    images, labels = find(raw_dir, 'JPEGImages'), find(raw_dir, 'Annotations')
    samples = list(voc.read_samples(images, labels, _read_labels).values())
    require_files((labels / f'{sample.image.stem}.xml' for sample in samples), "the images' labels")
    return Plan(
        'sim10k', ['car'], {'train': samples}, {'train': {'images': 10000, 'car': 'about 58,000'}}
    )


def _read_labels(path: Path, size: Size) -> Labels:
    """The benchmark trains on every car, difficult or not."""
    labels = voc.read_labels(path, size)
    return labels._replace(boxes=[box._replace(crowd=False) for box in labels.boxes])
