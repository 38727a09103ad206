"""A model that a program holds, of any framework, as a `SavedDetector`. Only a copy is used."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from mmdet.models import BaseDetector
from mmdet.registry import MODELS
from torch import nn

from mmsfdaca.checkpoint import Weights, write_checkpoint
from mmsfdaca.config import with_options
from mmsfdaca.detectors.external import ExternalDetector, SavedExternal
from mmsfdaca.detectors.frameworks import load_detector
from mmsfdaca.detectors.saved import SavedDetector
from mmsfdaca.detectors.torchvision import FAMILIES, TorchvisionDetector
from mmsfdaca.detectors.transformers import TransformersDetector, read_processor
from mmsfdaca.detectors.ultralytics import UltralyticsDetector
from mmsfdaca.errors import InputError

_current: ContextVar[ExternalDetector] = ContextVar('in_memory')


@MODELS.register_module('InMemoryDetector')
def in_memory_detector(options: dict) -> ExternalDetector:
    """No config can describe any model at all. `options` only count in the run's identity."""
    if (detector := _current.get(None)) is None:
        raise InputError("this run's detector was in memory, so only `adapt_model` can repeat it")
    return copy.deepcopy(detector)


@contextmanager
def as_saved(model: Any, processor: Any, options: dict, path: Path) -> Iterator[SavedDetector]:
    """While this lasts a run can build the model, and read its weights from `path`."""
    network = _network(model)
    weights = {key: value.cpu() for key, value in network.state_dict().items()}
    meta = dict(dataset_meta=dict(classes=getattr(model, 'dataset_meta', {}).get('classes')))
    if isinstance(network, BaseDetector):
        if not hasattr(model, 'cfg'):
            raise InputError('an MMDetection model needs its `cfg`: make it with `init_detector`')
        write_checkpoint(path, dict(state_dict=weights, meta=meta))
        yield load_detector(with_options(model.cfg.to_dict(), options), path)
        return
    detector = _wrapped(model, copy.deepcopy(network).cpu(), processor, options)
    write_checkpoint(path, dict(state_dict=weights))
    token = _current.set(detector)
    try:
        config = dict(type='InMemoryDetector', options=options)
        yield SavedExternal(detector.classes, weights, path, config, detector)
    finally:
        _current.reset(token)


def with_weights(model: Any, weights: Weights) -> Any:
    """A copy of the model, in its form, mode and precision, and on its device."""
    # Ultralytics' predictor has its own copy of the old weights; it and the trainer hold locks.
    unwanted = (vars(model).get(name) for name in ('predictor', 'trainer'))
    result = copy.deepcopy(model, {id(part): None for part in unwanted if part is not None})
    _network(result).load_state_dict(weights)
    return result


def takes_bgr(model: Any) -> bool:
    """Whether its framework reads an array as OpenCV gives it, and not as RGB."""
    return isinstance(model, BaseDetector) or _is_from('ultralytics', model)


def _network(model: Any) -> nn.Module:
    """The network inside a `YOLO` or a transformers pipeline, or the model itself."""
    if _is_from('ultralytics.engine', model) or _is_from('transformers.pipelines', model):
        model = model.model
    if not isinstance(model, nn.Module):
        raise InputError(f'a {type(model).__name__} is no PyTorch model; for files, use `adapt`')
    return model


def _wrapped(model: Any, network: Any, processor: Any, options: dict) -> ExternalDetector:
    if isinstance(network, tuple(FAMILIES.values())):
        return TorchvisionDetector(network, **options)
    if _is_from('ultralytics', network):
        trained_with = (getattr(model, 'ckpt', None) or {}).get('train_args') or {}
        own = dict(getattr(network, 'args', {}))
        return UltralyticsDetector(network, trained_with | own, **options)
    if not _is_from('transformers', network):
        raise InputError(
            f'a {type(network).__name__} is no detector of transformers, Ultralytics, torchvision '
            'or MMDetection'
        )
    processor = processor or getattr(model, 'image_processor', None)
    if not (processor or network.name_or_path):
        raise InputError("pass this model's image processor as `processor`")
    processor = processor or read_processor(network.name_or_path)
    return TransformersDetector(network, processor, **options)


def _is_from(package: str, model: Any) -> bool:
    """By name, so that no framework is imported to find that a model is not one of its own."""
    return any(kind.__module__.startswith(f'{package}.') for kind in type(model).__mro__)
