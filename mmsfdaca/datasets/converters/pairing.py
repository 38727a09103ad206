"""Pairing images with their label files, one file an image."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from mmsfdaca.coco.paths import endings, spellings
from mmsfdaca.datasets.converters.plan import Labels, Sample, Size
from mmsfdaca.datasets.converters.splits import subset_of, usual_split
from mmsfdaca.datasets.listing import IMAGE_SUFFIXES
from mmsfdaca.errors import InputError, some_of

UNLABELLED = Labels(remarks=['there is no label file, so no box was written'])
_HOLDER = re.compile(r'(jpeg)?images?|imgs?|labels?|annotations?|data|xmls?', re.IGNORECASE)

Reader = Callable[[Path, Size], Labels]


def pair_up(images: Sequence[Path], labels: Sequence[Path], root: Path) -> dict[Path, Path]:
    """Each image's label file, if it has one.

    The strictest rule that pairs anything serves all the files, so that an image without labels
    never gets those of another image of the same name.
    """
    for key in (_folders_and_stem, partial(_split_and_stem, root=root), _original_stem):
        images_of = defaultdict(list)
        for image in images:
            images_of[key(image)].append(image)
        label_of: dict[Path, Path] = {}
        for label in labels:
            found = images_of.get(key(label), [])
            if len({image.parent for image in found}) > 1:
                raise InputError(f'{label} is ambiguous: its image could be {some_of(found)}')
            for image in found:
                rival = label_of.setdefault(image, label)
                if rival != label and rival.read_bytes() != label.read_bytes():
                    raise InputError(f'both {rival} and {label} label {image}')
        if label_of:
            return label_of
    return {}


def samples_of(
    images: Sequence[Path], label_of: dict[Path, Path], read: Reader
) -> dict[Path, Sample]:
    return {
        image: Sample(image, partial(read, label_of[image]) if image in label_of else UNLABELLED)
        for image in images
    }


def _folders_and_stem(path: Path) -> tuple:
    """The same for `images/val/a.jpg`, `labels/val/a.txt` and `val/a.txt`."""
    return (*(part for part in path.parent.parts if not _HOLDER.fullmatch(part)), _stem(path))


def _split_and_stem(path: Path, root: Path) -> tuple:
    subset = subset_of(path, root)
    return subset and (usual_split(subset) or subset), _original_stem(path)


def _original_stem(path: Path) -> str:
    return spellings(_stem(path))[-1]


def _stem(path: Path) -> str:
    """Some tools name the labels of `a.jpg` `a.jpg.xml`."""
    stem = Path(path.stem).stem if path.stem.lower().endswith(IMAGE_SUFFIXES) else path.stem
    return endings(stem)[0]
