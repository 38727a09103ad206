"""The data that a run reads."""

from pathlib import Path
from typing import NamedTuple

from mmsfdaca.config.text import nested_dicts


class Data(NamedTuple):
    """The arguments of `list_images`."""

    images: str
    data_root: str | None
    image_root: str | None

    @property
    def path(self) -> Path:
        return Path(self.data_root or '', self.images)


def uses_source_labels(config: dict) -> bool:
    return any(part.get('type') == 'SourceTraining' for part in nested_dicts(config['model']))


def data_of(config: dict) -> list[Data]:
    """The COCO files and folders in its loaders. Datasets of other types are not looked into."""
    found = []
    keys = ['train_dataloader', 'test_dataloader']
    keys += ['source_dataset'] if uses_source_labels(config) else []
    for part in nested_dicts([config.get(key) for key in keys]):
        images = part.get('ann_file') or part.get('images')
        if part.get('type') in ('LabeledDataset', 'UnlabeledDataset') and isinstance(images, str):
            image_root = part.get('image_root') or part.get('data_prefix', {}).get('img')
            found.append(Data(images, part.get('data_root'), image_root))
    return found
