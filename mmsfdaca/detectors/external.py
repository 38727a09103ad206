"""What the detectors of transformers, Ultralytics and torchvision have in common.

Each framework resizes an image once, as it is loaded. A pass then runs a view at the size that
it has, which the framework's own preprocessing would undo.
"""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from mmsfdaca.checkpoint import Weights, files_of, write_checkpoint
from mmsfdaca.detectors.base import Detector, Pass
from mmsfdaca.detectors.layers import LEAST_VARIANCE, frozen_norms, in_channels_last, in_one_kernel
from mmsfdaca.detectors.modes import evaluating, standing_in
from mmsfdaca.detectors.precision import computing_in
from mmsfdaca.detectors.saved import META_KEYS, SavedDetector
from mmsfdaca.detectors.transfer import upload
from mmsfdaca.detectors.view import View, by_size
from mmsfdaca.errors import InputError
from mmsfdaca.files import PathLike

SCORE_FLOOR = 0.001  # for a framework that leaves the threshold to its caller
PLACEHOLDERS = ('N/A', '__background__')  # names of outputs that are no class

Found = tuple[Tensor, Tensor, Tensor]  # one image's boxes, scores and the network's own labels
Target = tuple[Tensor, Tensor]  # one image's boxes and the network's own labels


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in (extra, *modules) if not find_spec(module)]:
        raise InputError(f"this detector needs {missing[0]}: pip install 'mmsfdaca[{extra}]'")


class ExternalDetector(Detector):
    """A network that its framework opens with its weights.

    Args:
        names: One for each of the network's labels.

    Attributes:
        classes: The names that are classes. Our labels count these alone.
        own_labels: The network's label for each of them.
    """

    optim_wrapper: dict  # how the framework usually trains
    exported = 'adapted.pth'  # the name of the result, a file or a folder

    def __init__(self, network: nn.Module, names: Sequence[str]) -> None:
        super().__init__(in_channels_last(network.float()))
        self.own_labels = [label for label, name in enumerate(names) if name not in PLACEHOLDERS]
        self.classes = tuple(str(names[label]) for label in self.own_labels)
        self.frozen_norms = frozen_norms(network)
        if not any(weight.requires_grad for weight in network.parameters()):
            network.requires_grad_(True)  # it was frozen for inference

    @abstractmethod
    def resize_step(self) -> dict:
        """The config of its `OwnResize`."""

    def fuse(self) -> None:
        """Merge the layers that its framework merges to predict. It can then do nothing else."""

    def write(self, path: Path) -> None:
        """Save the network as its framework does."""
        write_checkpoint(path, self.network.state_dict())

    def norm_layers(self) -> list:
        layers = self.network.modules()
        return [layer for layer in layers if getattr(layer, 'running_var', None) is not None]

    @torch.no_grad()
    def estimate_norm_statistics(
        self, views: Iterable[View], dtype: torch.dtype = torch.float32
    ) -> None:
        """Frozen layers have no training mode, so each is handed its batch's statistics."""
        seen: dict[Any, list[Tensor]] = {}

        def measure(layer: Any, inputs: tuple[Tensor]) -> None:
            values = inputs[0].float().transpose(0, 1).flatten(1)
            if values.shape[1] > 1:  # SSD's last map is one pixel
                seen.setdefault(layer, []).append(torch.stack(torch.var_mean(values, dim=1)))
                _set_statistics(layer, seen[layer][-1])

        with ExitStack() as stack, evaluating(self):
            for layer in self.norm_layers():
                stack.enter_context(layer.register_forward_pre_hook(measure))
            for view in views:
                self.run(view, dtype=dtype).run_layers()
        for layer, batches in seen.items():
            _set_statistics(layer, torch.stack(batches).mean(dim=0))


class ExternalPass(Pass):
    """Translates labels and colour order. Subclasses get RGB images, all of one size."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.network = self.detector.network
        self.device = self.view.images[0].device
        self._outputs: dict[tuple[int, ...], dict[nn.Module, Any]] = {}
        self._shared: dict[nn.Module, Any] = {}

    @abstractmethod
    def _find(self, images: Tensor) -> list[Found]:
        """The framework's own detections, in the pixels of these images."""

    @abstractmethod
    def _loss_on(self, images: Tensor, targets: list[Target]) -> Tensor:
        """The framework's own total loss, as a mean over the images."""

    def run_layers(self) -> None:
        self._detect()

    @torch.no_grad()
    def _detect(self) -> InstanceList:
        found: dict[int, Found] = {}
        with evaluating(self.detector), self._running():
            for places, images in self._batches(range(len(self.view))):
                self._shared = {}
                found.update(zip(places, self._find(images), strict=True))
        return [self._instances(*found[place]) for place in range(len(self.view))]

    def _loss(self, labels: dict[int, InstanceData]) -> dict:
        losses = []
        with torch.set_grad_enabled(self.learns), self._running():
            for places, images in self._batches(labels):
                self._shared = self._outputs.setdefault(places, {})
                targets = [self._target(labels[place]) for place in places]
                losses.append(self._loss_on(images, targets) * len(places) / len(labels))
        return dict(loss=sum(losses))

    @contextmanager
    def _running(self) -> Iterator[None]:
        """In fp32, which boxes need. Each subclass says which layers may use `dtype`."""
        with computing_in(torch.float32, self.device), in_one_kernel(self.detector.frozen_norms):
            yield

    def _sharing(self, module: nn.Module, dtype: torch.dtype) -> AbstractContextManager:
        """This module, which sees no labels, runs once for all the losses on the same images."""
        forward = partial(run_in, dtype, self.device, module.forward)

        def once(*args: Any, **kwargs: Any) -> Any:
            if module not in self._shared:
                self._shared[module] = forward(*args, **kwargs)
            return self._shared[module]

        return standing_in(module, forward=once)

    def _batches(self, places: Iterable[int]) -> Iterator[tuple[tuple[int, ...], Tensor]]:
        for group in by_size(self.view.images, places):
            yield group, torch.stack([self.view.images[place] for place in group]).flip(1)

    def _instances(self, boxes: Tensor, scores: Tensor, labels: Tensor) -> InstanceData:
        matches = labels.cpu()[:, None] == torch.tensor(self.detector.own_labels)
        rows, ours = matches.nonzero(as_tuple=True)
        return InstanceData(bboxes=boxes.cpu()[rows], scores=scores.cpu()[rows], labels=ours)

    def _target(self, labels: InstanceData) -> Target:
        has_area = (labels.bboxes[:, 2:] > labels.bboxes[:, :2]).all(dim=1)
        objects = labels[has_area & ~labels.ignored]
        own = torch.tensor(self.detector.own_labels)[objects.labels]
        return upload(objects.bboxes.float().numpy(), self.device), upload(own.numpy(), self.device)


class OwnResize(BaseTransform):
    """The pipeline step that scales an image as a detector's own framework does."""

    is_deterministic = True

    @abstractmethod
    def resized(self, image: np.ndarray) -> np.ndarray: ...

    def transform(self, results: dict) -> dict:
        height, width = results['img'].shape[:2]
        results['img'] = np.ascontiguousarray(self.resized(results['img']))
        results['img_shape'] = shape = results['img'].shape[:2]
        results['scale_factor'] = (shape[1] / width, shape[0] / height)
        return results


@dataclass
class SavedExternal(SavedDetector):
    config: dict  # builds `source`
    source: ExternalDetector

    @property
    def built_from(self) -> list[PathLike]:
        return list(files_of(self.config['load_from']))

    def build(self) -> ExternalDetector:
        return copy.deepcopy(self.source)

    @cached_property
    def model(self) -> Detector:
        (detector := self._loaded()).fuse()
        return detector

    def check(self) -> None:
        self.weights = self._loaded().state_dict()

    def pipeline(self, training: bool = False) -> list[dict]:
        pack = dict(type='PackDetInputs', meta_keys=META_KEYS)
        return [dict(type='LoadImage'), self.source.resize_step(), pack]

    def run_settings(self) -> dict:
        return dict(detector=self.config, model={}, optim_wrapper=self.source.optim_wrapper)

    def exported_files(self, out: PathLike) -> dict[str, str]:
        return dict(checkpoint=str(Path(out, self.source.exported)))

    def export(self, out: PathLike, own_loader: bool = False) -> dict[str, str]:
        files, detector = self.exported_files(out), self.build()
        detector.network.load_state_dict(self.weights)
        detector.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        detector.eval().write(Path(files['checkpoint']))
        return files


def run_in(dtype: torch.dtype, device: torch.device, call: Callable, *args: Any, **kw: Any) -> Any:
    """Compute in `dtype`, from fp32 inputs to fp32 outputs."""
    with computing_in(dtype, device):
        return _in_fp32(call(*_in_fp32(args), **kw))


def as_source(weights: Weights) -> dict:
    return dict(state_dict=weights, meta={})


def _in_fp32(values: Any) -> Any:
    return tree_map_only(Tensor, lambda x: x.float() if x.is_floating_point() else x, values)


def _set_statistics(layer: Any, variance_and_mean: Tensor) -> None:
    layer.running_var.copy_(variance_and_mean[0].clamp(min=LEAST_VARIANCE))
    layer.running_mean.copy_(variance_and_mean[1])
