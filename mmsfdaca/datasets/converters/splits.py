"""Sorting images into splits, from the subsets that annotation tools name in many ways."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from mmsfdaca.datasets.converters.plan import Plan, Sample
from mmsfdaca.errors import InputError, some_of

USUAL_SPLITS = ('train', 'val', 'trainval', 'test')
_FILLER = r'(?:[\W_]*(?:images?|imgs?|labels?|annotations?|data|set|split|autosplit|obj)[\W_]*)*'
_SUBSET = re.compile(rf'{_FILLER}(trainval|train|val|test)(?:ing|id|idation)?(?:\d{{4}})?{_FILLER}')


def usual_split(subset: str) -> str | None:
    """`Validation`, `val2017`, `val_images` and `obj_valid_data` are all `val`."""
    match = _SUBSET.fullmatch(subset.lower())
    return match[1] if match else None


def subset_of(path: Path, root: Path) -> str | None:
    """The first folder below `root` that names a subset; CVAT's `obj_NAME_data` always does."""
    for folder in path.parent.parts[len(root.parts) :] if path.is_relative_to(root) else ():
        if usual_split(folder) in ('train', 'val', 'test'):
            return folder
        if match := re.fullmatch('obj_(.+)_data', folder):
            return match[1]
    return None


def add_splits(
    plan: Plan, samples: Mapping[Path, Sample], listed: Mapping[str, Sequence[Path]], root: Path
) -> Plan:
    """Follow the `listed` subsets or, with none, the folders, and note what is merged or lost."""
    subsets = {name: images for name, images in listed.items() if images}
    if empty := [name for name in listed if name not in subsets]:
        plan.notes.append(f'No images were found for these subsets: {some_of(empty)}')
    if not subsets:
        subsets = _by_folder(samples, root, plan.notes)
    elif unlisted := sorted(set(samples).difference(*subsets.values())):
        plan.notes.append(f'Left out {len(unlisted)} image(s) of no subset: {some_of(unlisted, 3)}')

    sources = defaultdict(list)
    for name, images in subsets.items():
        # No `_`, so that a file name tells the dataset's name from the split's.
        own_name = re.sub(r'[\W_]+', '-', name.lower()) if len(subsets) > 1 else 'train'
        split = usual_split(name) or own_name
        sources[split].append(name)
        plan.splits.setdefault(split, []).extend(samples[image] for image in images)
    plan.notes += [
        f'The split {split} holds the subset(s) {some_of(names)}'
        for split, names in sources.items()
        if len(names) > 1 or (split == 'train' and not usual_split(names[0]))
    ]
    return plan


def _by_folder(images: Iterable[Path], root: Path, notes: list[str]) -> dict[str, Sequence[Path]]:
    subsets = defaultdict(list)
    for image in images:
        subsets[subset_of(image, root) or ''].append(image)
    if not subsets:
        raise InputError(f'looked for images under {root} and found none')
    if rest := subsets.pop('', None):
        folders = sorted({image.parent for image in rest})
        if subsets or len(folders) > 1:
            notes.append(f'Put in train, since they name no split: {some_of(folders)}')
        subsets['train'] += rest
    return dict(subsets)
