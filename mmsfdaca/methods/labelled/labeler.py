"""True boxes for the images that have them, and the teacher's for the rest."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import torch
from mmdet.registry import DATASETS, MODELS
from mmdet.utils import InstanceList
from mmengine.logging import print_log
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import box_iou

from mmsfdaca.coco import read_annotations
from mmsfdaca.coco.names import locate_classes, rename_classes
from mmsfdaca.datasets.cache import with_cache
from mmsfdaca.datasets.labeled import LabeledDataset
from mmsfdaca.detectors import View
from mmsfdaca.errors import InputError
from mmsfdaca.methods.auto.calibration import Calibration
from mmsfdaca.methods.auto.corrections import statistics_of
from mmsfdaca.methods.auto.labeler import Consensus
from mmsfdaca.models import SourceFreeDetector, Step, TargetImages
from mmsfdaca.models.parts import InContext
from mmsfdaca.models.run import shuffled

CALIBRATION_IMAGES = 256
FIRST_SAMPLE = 32  # images that calibrate the source, which labels only the classes left to it
CACHE_MEGABYTES = 300  # the same few images come at every step
COVERED = 0.5  # IoU with a true box, from which another class's box is the same object


@MODELS.register_module()
class LabelledConsensus(Consensus, InContext):
    """`Consensus` beside the run's `labelled_dataset`, whose boxes have a chance of 1.

    No correction is tried, as the teacher is tuned on the labelled images instead. Classes that
    their file does not list were not looked for, so the teacher labels those in every image. The
    dataset's pipeline may resize the images, but not move their boxes in any other way.
    """

    tuned = False  # whether the teacher is, so that the unlabelled images are worth using

    @cached_property
    def dataset(self) -> LabeledDataset:
        if not (config := self.context.runner.cfg.get('labelled_dataset')):
            raise InputError('this recipe needs labels: pass --labelled, or set labelled_dataset')
        dataset = DATASETS.build(config)
        dataset.pipeline.transforms = with_cache(dataset.pipeline.transforms, CACHE_MEGABYTES)
        return dataset

    @cached_property
    def annotated(self) -> Tensor:
        """The labels of the classes that the file lists, with or without a box."""
        names = read_annotations(self.dataset.ann_file).classes
        names = rename_classes(names, self.dataset.class_map)
        labels = locate_classes(names, self.dataset.metainfo['classes'])
        return torch.from_numpy(labels[labels >= 0])

    def load(self, indices: Iterable[int]) -> View:
        """Labelled images. Their metas say which, as `labelled`."""
        indices = [int(index) for index in indices]
        view = replace(self.context.images, dataset=self.dataset).load(indices)
        return View(view.images, [dict(m, labelled=at) for m, at in zip(view.metas, indices)])

    def true_boxes(self, meta: dict) -> InstanceData:
        """In the pixels of the loaded image. A crowd is `ignored`, and has no score."""
        listed = self.dataset.get_data_info(meta['labelled'])['instances']
        boxes = torch.tensor([box['bbox'] for box in listed]).reshape(-1, 4)
        ignored = torch.tensor([box['ignore_flag'] for box in listed]).bool()
        return InstanceData(
            bboxes=boxes * boxes.new_tensor(meta.get('scale_factor', (1, 1))).repeat(2),
            labels=torch.tensor([box['bbox_label'] for box in listed]).long(),
            scores=(~ignored).float(),
            chances=torch.ones(len(listed)),
            ignored=ignored,
        )

    def prepare(self, model: SourceFreeDetector, images: TargetImages) -> None:
        print_log(f'Not label-free: training on {len(self.dataset)} labelled images', 'current')
        self.statistics = {0.0: statistics_of(model.teacher)}
        if self._leaves_classes(model):
            self.calibrate(model, FIRST_SAMPLE)
        # The source may miss a class altogether, so the labels say how rare each is.
        sample = shuffled(len(self.dataset))[:CALIBRATION_IMAGES]
        truth = Calibration.of([self.true_boxes(dict(labelled=int(at))) for at in sample])
        self.calibration.masses |= truth.masses

    def calibrate(self, model: SourceFreeDetector, count: int = CALIBRATION_IMAGES) -> None:
        """Measure the present teacher's scores on the unlabelled images."""
        images = self.context.images
        self.label_ahead(model, images, shuffled(len(images))[:count])

    def forward(self, step: Step, net: str) -> InstanceList:
        view, leaves_classes = step.view, self._leaves_classes(step.model)
        asked = [
            at for at, meta in enumerate(view.metas) if leaves_classes or 'labelled' not in meta
        ]
        shown = View([view.images[at] for at in asked], [view.metas[at] for at in asked])
        found = dict(
            zip(asked, map(self.calibrated, self.fused(step.model, shown) if asked else ()))
        )
        return [self._label(meta, found.get(at)) for at, meta in enumerate(view.metas)]

    def get_extra_state(self) -> dict:
        return dict(super().get_extra_state(), tuned=self.tuned)

    def set_extra_state(self, state: dict) -> None:
        super().set_extra_state(state)
        self.tuned = state['tuned']

    def _label(self, meta: dict, found: InstanceData | None) -> InstanceData:
        if 'labelled' not in meta:
            return found
        truth = self.true_boxes(meta)
        if found is None:
            return truth
        covered = (box_iou(found.bboxes, truth.bboxes[~truth.ignored]) >= COVERED).any(dim=1)
        return InstanceData.cat(
            [truth, found[~covered & ~torch.isin(found.labels, self.annotated)]]
        )

    def _leaves_classes(self, model: SourceFreeDetector) -> bool:
        occurring = model.classes or range(len(self.dataset.metainfo['classes']))
        return not set(occurring) <= set(self.annotated.tolist())
