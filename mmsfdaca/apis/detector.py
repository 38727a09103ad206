"""A plain detector with its weights: what `predict`, `export` and `adapt` start from."""

import itertools
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from mmdet.models import BaseDetector
from mmdet.structures import DetDataSample
from mmengine.dataset import pseudo_collate
from mmengine.device import get_device
from mmengine.logging import print_log
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import init_default_scope
from PIL.Image import Image
from torch.utils.data import DataLoader, Dataset

import mmsfdaca.register  # noqa: F401
from mmsfdaca.apis.running import config_mistakes
from mmsfdaca.checkpoint import Weights, detector_weights, load_weights, read_checkpoint
from mmsfdaca.coco import as_results
from mmsfdaca.config.derive import loader_workers
from mmsfdaca.config.plain import classes_of, plain_config, unlabelled_pipeline
from mmsfdaca.datasets.images import UnreadableImage, read_image
from mmsfdaca.datasets.unlabeled import UnlabeledDataset
from mmsfdaca.files import PathLike
from mmsfdaca.models.fast.inference import predicting_quickly
from mmsfdaca.models.fast.layout import in_channels_last
from mmsfdaca.models.source_free import build_detector
from mmsfdaca.report.pictures import draw


@dataclass
class Detections:
    """One image's COCO results."""

    path: str
    file_name: str
    results: list[dict]

    def above(self, score_thr: float) -> 'Detections':
        return replace(self, results=[box for box in self.results if box['score'] >= score_thr])

    def drawn(self, max_side: int | None = None) -> Image:
        return draw(read_image(self.path), self.results, max_side=max_side)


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
        return in_channels_last(model.to(get_device())).eval()

    def check(self) -> None:
        """Find out now, and not after long work, whether the weights fit the config."""
        self.weights = self.model.state_dict()

    def dataset(self, images: PathLike | list[str], **options: Any) -> UnlabeledDataset:
        """The images, prepared as this detector expects them."""
        init_default_scope('mmdet')
        pipeline = unlabelled_pipeline(self.config)
        with config_mistakes():
            return UnlabeledDataset(images, pipeline, test_mode=True, **options)

    def detect(
        self, dataset: UnlabeledDataset, batch_size: int | None = None
    ) -> Iterator[Detections]:
        """Each image's results, in order. One that proves unreadable is named and left out."""
        batch_size = batch_size or (8 if torch.cuda.is_available() else 2)
        loader = DataLoader(
            _Decoded(dataset), batch_size, num_workers=loader_workers(), collate_fn=list
        )
        for items in loader:
            for fault in (item for item in items if isinstance(item, UnreadableImage)):
                if not dataset.skip_unreadable:
                    raise fault
                print_log(f'Skipped: {fault}', 'current', logging.WARNING)
            images = (item for item in items if isinstance(item, dict))
            # Only images of one size run together: padding would change their boxes.
            for _, alike in itertools.groupby(images, key=lambda item: item['inputs'].shape):
                with torch.no_grad(), predicting_quickly(self.model):
                    samples = self.model.test_step(pseudo_collate(list(alike)))
                yield from map(self._detections, samples)

    def _detections(self, sample: DetDataSample) -> Detections:
        found = sample.pred_instances
        columns = found.bboxes.cpu(), found.scores.cpu(), found.labels.cpu()
        results = as_results(*columns, self.classes, sample.img_id, sample.file_name)
        return Detections(sample.img_path, sample.file_name, results)


@dataclass
class _Decoded(Dataset):
    """Hands over the error of a file whose damage shows only when it is decoded."""

    images: UnlabeledDataset

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> dict | UnreadableImage:
        try:
            return self.images[index]
        except UnreadableImage as fault:
            return fault
