"""Foggy Cityscapes: `leftImg8bit_foggy`, labelled by Cityscapes' `gtFine`."""

from collections.abc import Sequence
from pathlib import Path

from mmsfdaca.datasets.converters.cityscapes import CLASSES, SPLITS, pair_up, published
from mmsfdaca.datasets.converters.layout import find
from mmsfdaca.datasets.converters.plan import Plan, Sample


def plan(
    raw_dir: Path,
    fog: Sequence[float] = (0.02,),
    labels: Path | None = None,
    polygons: bool = False,
    splits: Sequence[str] = SPLITS,
) -> Plan:
    labels = labels or raw_dir
    if labels.name == 'gtFine':
        labels = labels.parent
    levels = [f'{level:g}' for level in sorted(set(map(float, fog)))]
    found: dict[str, list[Sample]] = {split: [] for split in splits}
    for split, samples in found.items():
        images = find(raw_dir, f'leftImg8bit_foggy/{split}')
        fine = find(labels, f'gtFine/{split}', hint="name Cityscapes' folder with --labels")
        for level in levels:
            samples += pair_up(images, f'_leftImg8bit_foggy_beta_{level}.png', fine, polygons)
    return Plan(f'foggy-cityscapes-{"+".join(levels)}', CLASSES, found, published(len(levels)))
