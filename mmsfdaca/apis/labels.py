"""`adapt --labelled`: a few labelled target images, checked before the run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from mmsfdaca.coco import read_annotations
from mmsfdaca.coco.names import locate_classes, rename_classes
from mmsfdaca.coco.paths import image_paths
from mmsfdaca.config import load_recipe
from mmsfdaca.config.derive import run_length
from mmsfdaca.datasets.images import read_header
from mmsfdaca.detectors import SavedDetector
from mmsfdaca.errors import InputError, some_of
from mmsfdaca.files import PathLike
from mmsfdaca.methods.labelled.labeler import LabelledConsensus


def recipe_for(name: PathLike, has_labels: bool) -> tuple[PathLike, dict]:
    """The recipe's name and settings. Labels turn `auto` into `labelled`, and are never dropped."""
    recipe = load_recipe(name := 'labelled' if has_labels and name == 'auto' else name)
    uses_labels = recipe['model'].get('labeler', {}).get('type') == LabelledConsensus.__name__
    if has_labels and not uses_labels:
        raise InputError(f'the recipe {name} cannot learn from --labelled; leave out one of them')
    if uses_labels and not has_labels:
        raise InputError(f'the recipe {name} needs --labelled')
    return name, recipe


class Labels:
    """Refuses labels that could not be learnt, or that would be learnt wrongly.

    Attributes:
        paths: The labelled images.
        dataset: The run's `labelled_dataset`.
        summary: What the outputs say of them. It names no file.
    """

    def __init__(
        self,
        path: PathLike,
        source: SavedDetector,
        only_classes: Sequence[str],
        image_root: Path | None,
        class_map: Mapping[str, str] | None,
    ) -> None:
        self.path = Path(path).absolute()
        labels = read_annotations(path)
        self.paths, root = self._locate([image['file_name'] for image in labels.images], image_root)
        for image, file in zip(labels.images, self.paths):
            width, height, _ = read_header(file)
            if image['width'] not in (0, width) or image['height'] not in (0, height):
                raise InputError(
                    f'{path} was drawn on {image["width"]} x {image["height"]} pixels, but {file} '
                    f'has {width} x {height}: it is another image, or was resized or turned'
                )

        objects = labels.boxes[~labels.boxes.ignored]
        counts = Counter(labels.classes[label] for label in objects.labels)
        names = _detectors_names(labels.classes, source.classes, class_map or {})
        if unknown := [name for name in counts if name not in names]:
            raise InputError(
                f'{path} has boxes of {some_of(map(repr, unknown))}, which the detector lacks: it '
                f'has {some_of(source.classes, 20)}. Adaptation adds no class, but '
                '--class-map OLD=NEW renames one'
            )
        if others := [name for name in counts if only_classes and names[name] not in only_classes]:
            raise InputError(f'{path} has boxes of {some_of(others)}, which --classes leaves out')
        if not counts:
            raise InputError(f'{path} has no box at all, which would teach that nothing is there')

        boxes = Counter(names[name] for name in counts.elements())
        self.warnings = [text.replace('annotations', '--labelled', 1) for text in labels.warnings]
        self.summary = dict(
            images=len(self.paths),
            empty_images=len(self.paths) - len(np.unique(objects.images)),
            boxes={name: boxes[name] for name in source.classes if name in names.values()},
        )
        self.dataset = dict(
            type='LabeledDataset',
            ann_file=str(self.path),
            image_root=root and str(root),
            class_map={old: new for old, new in names.items() if old != new},
            metainfo=dict(classes=source.classes),
            pipeline=source.pipeline(training=True),
        )

    def run_length(self, unlabelled: int) -> int:
        """Steps, with a labelled image counted as ten others."""
        return run_length(unlabelled + 10 * len(self.paths))

    def added_to(self, run: dict) -> dict:
        """The health guard goes: it objects to straying from the source, as labels may ask."""
        hooks = {name: hook for name, hook in run['default_hooks'].items() if name != 'guard'}
        return dict(run, labelled_dataset=self.dataset, default_hooks=hooks)

    def _locate(self, names: list[str], image_root: Path | None) -> tuple[list[str], Path | None]:
        """Images beside the file come first: `--image-root` may be meant for another file."""
        for root in (None, image_root):
            paths = image_paths(self.path, names, root)
            if not (missing := [n for n, path in zip(names, paths) if not Path(path).is_file()]):
                return paths, root
        raise InputError(
            f'cannot find {len(missing)} of the {len(names)} images of {self.path}: '
            f'{some_of(missing, 3)}. Put it beside their folder `images`, or pass --image-root'
        )


def _detectors_names(
    names: Sequence[str], classes: Sequence[str], class_map: Mapping[str, str]
) -> dict[str, str]:
    """Each name's class in the detector, if it has one. The map may rename either side."""
    renamed, found = rename_classes(classes, class_map), {}
    for name, new in zip(names, rename_classes(names, class_map)):
        joined = [own for own, at in zip(classes, locate_classes(renamed, [new])) if at == 0]
        spelt = [joined[at] for at in locate_classes([name, new], joined) if at >= 0]
        if len(joined) > 1 and not spelt:
            raise InputError(f'--class-map leaves open whether {name} is {" or ".join(joined)}')
        if joined:
            found[name] = (spelt or joined)[0]
    return found
