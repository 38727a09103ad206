"""A teacher and a student round any detector."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import batched
from typing import cast

import torch
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmdet.utils import InstanceList
from mmengine.model import BaseDataPreprocessor, BaseModel
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmsfdaca.checkpoint import NETWORKS
from mmsfdaca.datasets.progress import with_progress
from mmsfdaca.detectors import Detector, Pass, View, build_detector
from mmsfdaca.detectors.precision import remembering_casts, trunk_dtype
from mmsfdaca.detectors.view import by_size
from mmsfdaca.errors import InputError, one_of
from mmsfdaca.models.parts import InContext, Part
from mmsfdaca.models.run import RunContext, TargetImages, given
from mmsfdaca.models.step import Step

CPU_PIXELS, GPU_PIXELS = 0, 4_000_000  # in one batch to predict, which has at least one image
NORM_BATCH_SIZE = 8  # single images would leave the differences between images out of the variance


def norm_batches(images: TargetImages, count: int) -> Iterator[View]:
    """Up to `count` images, to estimate BatchNorm statistics on."""
    total = math.ceil(min(count, len(images)) / NORM_BATCH_SIZE)
    return with_progress(images.batches(NORM_BATCH_SIZE, count), 'Measuring statistics', total)


@MODELS.register_module()
class SourceFreeDetector(BaseModel):
    """Adapts a detector to unlabelled images by minimising a sum of loss terms.

    The teacher gets no gradient and stays in eval mode; hooks move it.

    Args:
        detector: The config of any detector, unchanged.
        labeler: Turns a network's predictions into pseudo-labels.
        terms: The loss terms, by name. One that is set to None is switched off.
        norm: Whether the student's BatchNorm statistics stay 'frozen', or are 'live' where the
            detector's own config has them so.
        output: The network that is the result: 'student' or 'teacher'.
        precision: Of the layers while training: 'fp32', 'bf16', or 'auto' for the quicker.
        pad_value: Set for a detector whose pipeline pads its images, to the grey that it uses.
        classes: If given, only these labels are predicted during adaptation.

    Attributes:
        last_training_batches: `Step.training_batches` of the latest step.
    """

    def __init__(
        self,
        detector: dict,
        labeler: dict,
        terms: Mapping[str, dict | None],
        norm: str = 'frozen',
        output: str = 'student',
        precision: str = 'auto',
        pad_value: int | None = None,
        classes: Sequence[int] | None = None,
    ) -> None:
        # This preprocessor only moves data; the detector's runs in each pass.
        super().__init__(BaseDataPreprocessor(non_blocking=True))
        self.norm = one_of(('frozen', 'live'), 'norm', norm)
        self.output = one_of(NETWORKS, 'output', output)
        self.precision = one_of(('auto', 'fp32', 'bf16'), 'precision', precision)
        self.classes = classes
        self.student = build_detector(detector, pad_value)
        self.teacher = copy.deepcopy(self.student).requires_grad_(False)
        self.labeler = MODELS.build(labeler)
        self.terms = nn.ModuleDict({name: MODELS.build(cfg) for name, cfg in terms.items() if cfg})
        if not self.terms:
            raise InputError('model.terms is empty: there is no loss to adapt with')
        for part in self.parts():
            part.setup(self.student)
        self.dropped_boxes = 0
        self.last_training_batches: list[tuple[View, InstanceList]] = []
        self._context: RunContext | None = None
        self.register_load_state_dict_pre_hook(_fill_both_networks)
        self.train()

    @property
    def result(self) -> Detector:
        """The network that `output` names."""
        return getattr(self, self.output)

    @property
    def dtype(self) -> torch.dtype:
        return trunk_dtype(self.precision, self.data_preprocessor.device)

    @property
    def context(self) -> RunContext:
        return given(self._context)

    def attach(self, context: RunContext) -> None:
        self._context = context
        for part in self.modules():
            if isinstance(part, InContext):
                part.given_context = context

    def parts(self) -> list[Part]:
        return cast(list[Part], [self.labeler, *self.terms.values()])

    def init_weights(self) -> None:
        """Do nothing: both networks come from `load_from`, so `init_cfg` downloads nothing."""

    def prepare(self, images: TargetImages) -> None:
        for part in sorted(self.parts(), key=lambda part: not part.changes_networks):
            part.prepare(self, images)

    def train(self, mode: bool = True) -> 'SourceFreeDetector':
        super().train(mode)
        self.teacher.eval()
        if self.norm == 'frozen':
            for layer in self.student.norm_layers():
                layer.eval()
        return self

    def run(self, net: str, view: View) -> Pass:
        run = getattr(self, net).run(view, net == 'student', self.dtype)
        run.classes = self.classes
        return run

    @torch.no_grad()
    def detect(self, net: str, images: Sequence[Tensor]) -> InstanceList:
        """What a network finds in each image as if it were alone, so with no padding.

        A GPU takes those of one size together. A CPU would gain little, and resume less exactly.
        """
        pixels = CPU_PIXELS if images[0].is_cpu else GPU_PIXELS
        found: dict[int, InstanceData] = {}
        for alike in by_size(images, range(len(images))):
            for some in batched(alike, max(1, pixels // images[alike[0]][0].numel())):
                view = View([images[place] for place in some], [{}] * len(some))
                found.update(zip(some, self.run(net, view).predict(), strict=True))
        return [found[place] for place in range(len(images))]

    @torch.no_grad()
    def estimate_norm_statistics(self, images: TargetImages, count: int) -> None:
        """AdaBN: give both networks the mean statistics of up to `count` target images."""
        self.teacher.estimate_norm_statistics(norm_batches(images, count), self.dtype)
        for ours, theirs in zip(self.student.norm_layers(), self.teacher.norm_layers()):
            ours.load_state_dict(dict(theirs.named_buffers()), strict=False)

    def forward(
        self, inputs: list[Tensor], data_samples: SampleList, mode: str = 'predict'
    ) -> dict | SampleList:
        if mode == 'loss':
            return self.loss(inputs, data_samples)
        return self.result.predict_loaded(inputs, data_samples)

    def loss(self, inputs: list[Tensor], data_samples: SampleList) -> dict[str, Tensor]:
        step = Step(self, View.of(inputs, data_samples))
        with remembering_casts(self.data_preprocessor.device):
            losses = {
                f'{name}.{key}': value
                for name, term in self.terms.items()
                for key, value in term(step).items()
            }
        self.last_training_batches = step.training_batches()
        self.dropped_boxes += step.dropped_boxes
        metrics = {**step.statistics(), 'dropped_boxes': float(self.dropped_boxes)}
        return losses | {name: torch.tensor(value) for name, value in metrics.items()}


def _fill_both_networks(model: SourceFreeDetector, weights: dict, prefix: str, *_: object) -> None:
    """Let a plain detector's checkpoint load, under any runner, as both teacher and student."""
    if prefix or any(key.startswith('student.') for key in weights):
        return
    plain = {key: weights.pop(key) for key in list(weights)}
    for key, value in model.state_dict().items():
        if key.startswith(('labeler.', 'terms.')):
            weights[key] = value
    for net in NETWORKS:
        weights.update({f'{net}.{key}': value for key, value in plain.items()})
