"""A teacher and a student round any MMDetection detector."""

import copy
from collections.abc import Mapping
from typing import cast

import torch
from mmdet.models import BaseDetector
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmengine.config import ConfigDict
from mmengine.model import BaseDataPreprocessor, BaseModel
from mmengine.registry import init_default_scope
from torch import Tensor, nn

from mmsfdaca.errors import InputError
from mmsfdaca.models.fast.casts import BatchedCasts
from mmsfdaca.models.fast.layout import in_channels_last
from mmsfdaca.models.fast.precision import remembering_casts, trunk_dtype
from mmsfdaca.models.fast.stem import StemComparison
from mmsfdaca.models.losses import parse_losses
from mmsfdaca.models.modes import batch_norms
from mmsfdaca.models.parts import Part, network, one_of
from mmsfdaca.models.passes import Pass
from mmsfdaca.models.step import Step
from mmsfdaca.models.views import TargetImages, View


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
    ) -> None:
        # This preprocessor only moves data; the detector's runs in each pass.
        super().__init__(BaseDataPreprocessor(non_blocking=True))
        self.norm = one_of(('frozen', 'live'), 'norm', norm)
        self.output = network('output', output)
        self.precision = one_of(('auto', 'fp32', 'bf16'), 'precision', precision)
        self.pad_value = pad_value
        self.student = _build_for_boxes(detector)
        self.teacher = copy.deepcopy(self.student).requires_grad_(False)
        self.labeler = MODELS.build(labeler)
        self.terms = nn.ModuleDict({name: MODELS.build(cfg) for name, cfg in terms.items() if cfg})
        if not self.terms:
            raise InputError('model.terms is empty: there is no loss to adapt with')
        for part in self.parts():
            part.setup(self.student)
        self.dropped_boxes = 0
        self.stems_equal = StemComparison()
        self._casts = dict(student=BatchedCasts(), teacher=BatchedCasts())
        self.register_load_state_dict_pre_hook(_fill_both_networks)
        self.train()

    def parts(self) -> list[Part]:
        return cast(list[Part], [self.labeler, *self.terms.values()])

    def init_weights(self) -> None:
        """Do nothing: both networks come from `load_from`, so `init_cfg` downloads nothing."""

    def prepare(self, images: TargetImages) -> None:
        for part in self.parts():
            part.prepare(self, images)

    def train(self, mode: bool = True) -> 'SourceFreeDetector':
        super().train(mode)
        self.teacher.eval()
        if self.norm == 'frozen':
            for layer in batch_norms(self.student):
                layer.eval()
        return self

    def run(self, net: str, view: View) -> Pass:
        return Pass(getattr(self, net), view, net == 'student', self._dtype(), self.pad_value)

    def forward(
        self, inputs: list[Tensor], data_samples: SampleList, mode: str = 'tensor'
    ) -> dict | SampleList | tuple:
        if mode == 'loss':
            return self.loss(inputs, data_samples)
        detector = getattr(self, self.output)
        batch = detector.data_preprocessor(dict(inputs=inputs, data_samples=data_samples), False)
        return detector(**batch, mode=mode)

    def loss(self, inputs: list[Tensor], data_samples: SampleList) -> dict[str, Tensor]:
        step = Step(self, View.of(inputs, data_samples))
        with (
            remembering_casts(self.data_preprocessor.device),
            self._casts['student'].serving(self.student, self._dtype()),
            self._casts['teacher'].serving(self.teacher, self._dtype()),
        ):
            losses = {
                f'{name}.{key}': value
                for name, term in self.terms.items()
                for key, value in term(step).items()
            }
        self.dropped_boxes += step.dropped_boxes
        figures = {**step.statistics(), 'dropped_boxes': float(self.dropped_boxes)}
        return losses | {name: torch.tensor(value) for name, value in figures.items()}

    parse_losses = staticmethod(parse_losses)

    def _dtype(self) -> torch.dtype:
        return trunk_dtype(self.precision, self.data_preprocessor.device)


def build_detector(config: dict) -> BaseDetector:
    init_default_scope('mmdet')
    return MODELS.build(ConfigDict(copy.deepcopy(config)))  # building DINO changes its config


def _build_for_boxes(config: dict) -> BaseDetector:
    detector = build_detector(config)
    for name, module in detector.named_modules():
        if name == 'roi_head.mask_head':
            module.requires_grad_(False)  # there are no pseudo-masks to train it on
        for assigner in _assigners(module):
            if getattr(assigner, 'ignore_iof_thr', 1) <= 0:
                assigner.ignore_iof_thr = 0.5  # or ignored boxes would train as background
    return in_channels_last(detector)


def _assigners(module: nn.Module) -> list:
    found = getattr(module, 'assigner', None) or getattr(module, 'bbox_assigner', [])
    return found if isinstance(found, list) else [found]


def _fill_both_networks(model: SourceFreeDetector, weights: dict, prefix: str, *_: object) -> None:
    """Let a plain detector's checkpoint load, under any runner, as both teacher and student."""
    if prefix or any(key.startswith('student.') for key in weights):
        return
    plain = {key: weights.pop(key) for key in list(weights)}
    for key, value in model.state_dict().items():
        if key.startswith(('labeler.', 'terms.')):
            weights[key] = value
    for net in ('student', 'teacher'):
        weights.update({f'{net}.{key}': value for key, value in plain.items()})
