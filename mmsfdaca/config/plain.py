"""The plain MMDetection config inside any other: a detector, its classes and its test pipeline."""

import copy
import re
from collections.abc import Sequence

from mmdet.registry import DATASETS, MODELS, TRANSFORMS

from mmsfdaca import compat
from mmsfdaca.checkpoint import check_classes, class_names
from mmsfdaca.config.loading import ADAPTER, imports_of
from mmsfdaca.config.text import nested_dicts, parse_config
from mmsfdaca.errors import InputError
from mmsfdaca.files import PathLike

# A `type` can name any importable function, and mmcv even passes that of NMS to `eval`.
SAFE_TYPE = re.compile(r'((mm\w+|torch\.nn|torch\.optim)(\.\w+)*\.)?\w+')
# A `LoadImageFromFile` with any of these is the user's own choice, and is kept.
LOADER_CHOICES = ('color_type', 'imdecode_backend', 'backend_args', 'file_client_args')


def stored_config(checkpoint: dict, path: PathLike) -> dict:
    """The config that a training checkpoint was written under, read as data."""
    meta = checkpoint['meta']
    if 'mmsfdaca' not in meta and 'cfg' not in meta:
        raise InputError(f'{path} holds no config; give one with --config')
    config = meta['mmsfdaca']['config'] if 'mmsfdaca' in meta else parse_config(meta['cfg'])
    for part in nested_dicts(config):
        if not SAFE_TYPE.fullmatch(str(part.get('type', 'none'))):
            raise InputError(f'the config in {path} would run {part["type"]!r}; use --config')
    return config


def plain_config(config: dict, checkpoint: dict, path: PathLike) -> dict:
    """What inference needs and nothing else: no data path, pretrained weights or training hook."""
    if 'type' not in config.get('model', {}):
        raise InputError('the config has no model')
    model = config['model']['detector'] if config['model']['type'] == ADAPTER else config['model']
    model = copy.deepcopy(model)
    for part in nested_dicts(model):
        part.pop('pretrained', None)
        if any(init.get('type') == 'Pretrained' for init in nested_dicts(part.get('init_cfg'))):
            part['init_cfg'] = None
    dataset = _test_dataset(config)
    pipeline = dataset.get('pipeline') or config.get('test_pipeline')
    if not pipeline:
        raise InputError('the config has no test pipeline, so the scale of its images is unknown')
    classes = _classes(config, dataset, checkpoint, path)
    return dict(
        default_scope='mmdet',
        custom_imports=dict(imports=[name for name in imports_of(config) if name != 'mmsfdaca']),
        model=model,
        test_dataloader=dict(
            batch_size=1,
            sampler=dict(type='DefaultSampler', shuffle=False),
            dataset=dict(
                type='CocoDataset',
                metainfo=dict(classes=classes),
                test_mode=True,
                pipeline=copy.deepcopy(list(pipeline)),
            ),
        ),
        test_evaluator=dict(type='CocoMetric', metric='bbox'),
        test_cfg=dict(type='TestLoop'),
        visualizer=dict(type='DetLocalVisualizer', name='visualizer'),
    )


def classes_of(plain: dict) -> tuple[str, ...]:
    return plain['test_dataloader']['dataset']['metainfo']['classes']


def unlabelled_pipeline(plain: dict, pad: bool = True) -> list[dict]:
    """The test pipeline for images with no labels, in any format that `LoadImage` reads."""
    load, *steps = copy.deepcopy(plain['test_dataloader']['dataset']['pipeline'])
    if _name(load) == 'LoadImageFromFile' and not any(map(load.get, LOADER_CHOICES)):
        load = dict(type='LoadImage', to_float32=load.get('to_float32', False))
    dropped = {'LoadAnnotations', 'PackDetInputs'} | (set() if pad else {'Pad'})
    keys = ('img_id', 'img_path', 'file_name', 'ori_shape', 'img_shape', 'scale_factor')
    pack = dict(type='PackDetInputs', meta_keys=keys)
    return [load, *(step for step in steps if _name(step) not in dropped), pack]


def pad_value(plain: dict) -> int | None:
    """The grey with which the test pipeline pads, if it does."""
    for step in plain['test_dataloader']['dataset']['pipeline']:
        if _name(step) == 'Pad':
            value = step.get('pad_val', 0)
            value = value.get('img', 0) if isinstance(value, dict) else value
            return int(value[0] if isinstance(value, Sequence) else value)
    return None


def for_export(plain: dict, own_loader: bool) -> dict:
    """Choose the loader, and import this package only as far as the config needs it."""
    plain = copy.deepcopy(plain)
    pipeline = plain['test_dataloader']['dataset']['pipeline']
    if own_loader:
        pipeline[0] = unlabelled_pipeline(plain)[0]
    elif _name(pipeline[0]) == 'LoadImage' and not pipeline[0].get('window'):
        pipeline[0] = dict(pipeline[0], type='LoadImageFromFile')
    imports = imports_of(plain)
    del plain['custom_imports']
    if any(_is_ours(part.get('type')) for part in nested_dicts([plain['model'], pipeline])):
        imports = ['mmsfdaca', *imports]
    if imports:
        return dict(custom_imports=dict(imports=imports), **plain)
    if compat.ops_are_stand_ins():  # helps here, and does no harm beside a compiled mmcv
        return dict(custom_imports=dict(imports=['mmsfdaca'], allow_failed_imports=True), **plain)
    return plain


def _name(step: dict) -> str:
    return step['type'].rpartition('.')[2]


def _is_ours(kind: object) -> bool:
    found = (registry.module_dict.get(str(kind)) for registry in (MODELS, TRANSFORMS))
    return any(cls.__module__.startswith('mmsfdaca.') for cls in found if cls)


def _test_dataset(config: dict) -> dict:
    """The innermost dataset: wrappers such as `ConcatDataset` hold the real ones."""
    loader = config.get('test_dataloader') or config.get('val_dataloader')
    return next((part for part in nested_dicts(loader) if part.get('pipeline')), {})


def _classes(config: dict, dataset: dict, checkpoint: dict, path: PathLike) -> tuple[str, ...]:
    named = (dataset.get('metainfo') or config.get('metainfo') or {}).get('classes')
    named = (named,) if isinstance(named, str) else named
    check_classes(checkpoint, named, path)
    if found := named or class_names(checkpoint):
        return tuple(found)
    stock = getattr(DATASETS.get(dataset.get('type', 'CocoDataset')), 'METAINFO', {})
    counts = {
        part['num_classes'] for part in nested_dicts(config['model']) if 'num_classes' in part
    }
    if len(stock.get('classes', ())) not in counts:
        raise InputError(
            f'neither the config nor {path} names the classes: set metainfo=dict(classes=...) '
            'on the test dataset'
        )
    return tuple(stock['classes'])
