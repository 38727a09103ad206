"""The config that goes with adapted weights: the user's own, fit for stock MMDetection."""

import copy
from collections.abc import Sequence

from mmdet.registry import DATASETS, HOOKS, LOOPS, METRICS, MODELS, TRANSFORMS

from mmsfdaca import compat
from mmsfdaca.config.loading import imports_of
from mmsfdaca.config.text import nested_dicts
from mmsfdaca.detectors.mmdet.configs import own_loader_for, pipeline_of, type_name


def exported_config(plain: dict, classes: Sequence[str], own_loader: bool) -> dict:
    """Add what `init_detector` and `DetInferencer` need, and choose the image loader."""
    config = copy.deepcopy(plain)
    pipeline = list(pipeline_of(config))
    if own_loader:
        pipeline[0] = own_loader_for(pipeline[0])
    elif type_name(pipeline[0]) == 'LoadImage' and not pipeline[0].get('window'):
        pipeline[0] = dict(pipeline[0], type='LoadImageFromFile')
    dataset = (config.get('test_dataloader') or {}).get('dataset', {})
    if 'pipeline' not in dataset or _uses_ours(dict(type=dataset.get('type'))):
        dataset = dict(type='CocoDataset', test_mode=True)
        sampler = dict(type='DefaultSampler', shuffle=False)
        config['test_dataloader'] = dict(batch_size=1, sampler=sampler, dataset=dataset)
        config['test_evaluator'] = None
    dataset.update(pipeline=pipeline, metainfo=dict(dataset.get('metainfo') or {}, classes=classes))
    required = dict(
        default_scope='mmdet',
        test_evaluator=dict(type='CocoMetric', metric='bbox'),
        test_cfg=dict(type='TestLoop'),
        visualizer=dict(type='DetLocalVisualizer', name='visualizer'),
    )
    config |= {key: value for key, value in required.items() if not config.get(key)}
    imports = _custom_imports(config)
    config.pop('custom_imports', None)
    return dict(custom_imports=imports, **config) if imports else config


def _custom_imports(config: dict) -> dict | None:
    """This package is required only as far as the config needs it."""
    others = [name for name in imports_of(config) if name != 'mmsfdaca']
    if _uses_ours(config if others else [config['model'], pipeline_of(config)]):
        return dict(imports=['mmsfdaca', *others])
    if others:
        return dict(config['custom_imports'], imports=others)
    if compat.ops_are_stand_ins() or _uses_ours(config):  # inference may well work without it
        return dict(imports=['mmsfdaca'], allow_failed_imports=True)
    return None


def _uses_ours(config: object) -> bool:
    found = (
        registry.module_dict.get(str(part.get('type')))
        for part in nested_dicts(config)
        for registry in (DATASETS, HOOKS, LOOPS, METRICS, MODELS, TRANSFORMS)
    )
    return any(kind.__module__.startswith('mmsfdaca.') for kind in found if kind)
