"""A plain detector with its weights: what `predict`, `export` and `adapt` start from."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from mmdet.models import BaseDetector
from mmengine.dataset import pseudo_collate
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from torch.utils.data import DataLoader

import mmsfdaca.register  # noqa: F401
from mmsfdaca.apis.running import config_mistakes
from mmsfdaca.checkpoint import Weights, detector_weights, load_weights, read_checkpoint
from mmsfdaca.coco import as_results
from mmsfdaca.config.derive import loader_workers
from mmsfdaca.config.plain import classes_of, plain_config, unlabelled_pipeline
from mmsfdaca.datasets.unlabeled import UnlabeledDataset
from mmsfdaca.files import PathLike
from mmsfdaca.models.source_free import build_detector


@dataclass
class Detector:
    config: dict  # plain
    weights: Weights
    origin: PathLike

    @classmethod
    def load(cls, config: dict, path: PathLike, which: str | None = None) -> 'Detector':
        """From any config and checkpoint, plain or teacher-student."""
        checkpoint = read_checkpoint(path)
        return cls(
            plain_config(config, checkpoint, path), detector_weights(checkpoint, which), path
        )

    @property
    def classes(self) -> tuple[str, ...]:
        return classes_of(self.config)

    @cached_property
    def model(self) -> BaseDetector:
        with config_mistakes():
            model = revert_sync_batchnorm(build_detector(self.config['model']))
        load_weights(model, self.weights, self.origin)
        return model.to(get_device()).to(memory_format=torch.channels_last).eval()

    def check(self) -> None:
        """Find out now, and not after long work, whether the weights fit the config."""
        self.weights = self.model.state_dict()

    def dataset(self, images: object, **options: object) -> UnlabeledDataset:
        """The images, prepared as this detector expects them."""
        pipeline = unlabelled_pipeline(self.config)
        with config_mistakes():
            return UnlabeledDataset(images, pipeline, test_mode=True, **options)  # type: ignore[arg-type]

    def detect(
        self, dataset: UnlabeledDataset, batch_size: int | None = None
    ) -> Iterator[list[dict]]:
        """Each image's COCO results, in order."""
        batch_size = batch_size or (8 if torch.cuda.is_available() else 2)
        loader = DataLoader(dataset, batch_size, num_workers=loader_workers(), collate_fn=list)
        for items in loader:
            # Only images of one size run together: padding would change their boxes.
            for _, alike in itertools.groupby(items, key=lambda item: item['inputs'].shape):
                with torch.no_grad():
                    samples = self.model.test_step(pseudo_collate(list(alike)))
                for sample in samples:
                    found = sample.pred_instances
                    columns = found.bboxes.cpu(), found.scores.cpu(), found.labels.cpu()
                    yield as_results(*columns, self.classes, sample.img_id, sample.file_name)
