"""Finding the plain detector, its classes and its test pipeline in any MMDetection config."""

import copy
import logging
import re

from mmdet.registry import DATASETS
from mmengine.logging import print_log

from mmsfdaca.checkpoint import check_classes, stored_classes
from mmsfdaca.config.loading import ADAPTER
from mmsfdaca.config.text import config_text, nested_dicts, parse_config
from mmsfdaca.detectors.mmdet.support import check_can_predict
from mmsfdaca.errors import InputError
from mmsfdaca.files import PathLike

# A `type` can name any importable function, and mmcv even passes that of NMS to `eval`.
SAFE_TYPE = re.compile(r'((mm\w+|torch\.nn|torch\.optim)(\.\w+)*\.)?\w+')
# Ways to write out `LoadImageFromFile`'s defaults. With any other value the loader is kept.
LOADER_DEFAULTS: dict[str, tuple] = dict(
    color_type=('color',),
    imdecode_backend=('cv2',),
    backend_args=({}, dict(backend='local'), dict(backend='disk')),
    file_client_args=({}, dict(backend='disk')),
)
# These belong to the run that made the source weights, which further training must not touch.
EARLIER_RUN = ('load_from', 'resume', 'work_dir')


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


def plain_config(config: dict) -> dict:
    """The whole config of the plain detector, which loads no weights when it is built.

    In a teacher-student config, the training parts are the pair's and are left out.
    """
    if 'type' not in config.get('model', {}):
        raise InputError('the config has no model')
    if 'module' in config['model'] and 'TTA' in config['model']['type']:
        config = dict(config, model=config['model']['module'])
    pipeline, model = pipeline_of(config), config['model']
    if predicting_network(model):
        preprocessor = (model.get('data_preprocessor') or {}).get('data_preprocessor')
        model = model['detector'] | (dict(data_preprocessor=preprocessor) if preprocessor else {})
    elif model['type'] == ADAPTER:
        model = model['detector']
    check_can_predict(model)
    if model is not config['model']:
        inference = dict(test_pipeline=pipeline, custom_imports=config.get('custom_imports'))
        config = config.get('export_config') or inference
    kept = {k: v for k, v in config.items() if k not in (*EARLIER_RUN, 'model')}
    plain = copy.deepcopy(dict(model=model) | {k: v for k, v in kept.items() if _is_writable(k, v)})
    for part in nested_dicts(plain['model']):
        part.pop('pretrained', None)
        if part.get('type') == 'MMSyncBN':  # needs a process group; torch's takes the same weights
            part['type'] = 'SyncBN'
            part.pop('stats_mode', None)
        if any(init.get('type') == 'Pretrained' for init in nested_dicts(part.get('init_cfg'))):
            part['init_cfg'] = None
    return plain


def predicting_network(model: dict) -> str | None:
    """Which network a semi-supervised detector, such as `SoftTeacher`, predicts with."""
    if 'detector' not in model or not model.keys() & {'semi_train_cfg', 'semi_test_cfg'}:
        return None
    return (model.get('semi_test_cfg') or {}).get('predict_on', 'teacher')


def pipeline_of(config: dict) -> list[dict]:
    """The test pipeline. Of test-time augmentations it keeps the first scale, unflipped."""
    config = config.get('export_config') or config
    if not (pipeline := _test_dataset(config).get('pipeline') or config.get('test_pipeline')):
        raise InputError('the config has no test pipeline, so the scale of its images is unknown')
    return [plain for step in pipeline for plain in _one_view(step)]


def _one_view(step: dict) -> list[dict]:
    if type_name(step) == 'TestTimeAug':
        steps = [choices[0] for choices in step['transforms']]
    elif type_name(step) == 'MultiScaleFlipAug':
        key = 'scales' if step.get('scales') else 'scale_factor'
        size = step.get(key) or 1.0
        size = {key.removesuffix('s'): size[0] if isinstance(size, list) else size}
        resize = step.get('resize_cfg', dict(type='Resize', keep_ratio=True))
        steps = [resize | size, *step['transforms']]
    else:
        return [step]
    return [own for own in steps if type_name(own) != 'RandomFlip']


def augments_at_test_time(config: dict) -> bool:
    return (_test_dataset(config).get('pipeline') or pipeline_of(config)) != pipeline_of(config)


def own_loader_for(load: dict) -> dict:
    """`LoadImage` in place of a `LoadImageFromFile` that has no setting of the user's own."""
    usual = all(load.get(key) in (None, *values) for key, values in LOADER_DEFAULTS.items())
    if type_name(load) == 'LoadImageFromFile' and usual:
        return dict(type='LoadImage', to_float32=load.get('to_float32', False))
    return load


def type_name(part: dict) -> str:
    return part['type'].rpartition('.')[2]


def class_names(config: dict, checkpoint: dict, path: PathLike) -> tuple[str, ...]:
    """The config's names, or else the checkpoint's, or else those of a stock dataset."""
    dataset, counts = _test_dataset(config), class_counts(config['model'])
    named = (dataset.get('metainfo') or config.get('metainfo') or {}).get('classes') or ()
    named = (named,) if isinstance(named, str) else named
    most = max(counts, default=None)
    if most and len(named) > most:
        raise InputError(f'the config names {len(named)} classes, but its model has only {most}')
    stored = stored_classes(checkpoint, most)
    check_classes(stored, named, path)
    if found := named or stored:
        return tuple(found)
    stock = getattr(DATASETS.get(dataset.get('type', 'CocoDataset')), 'METAINFO', {})
    if len(stock.get('classes', ())) not in counts:
        raise InputError(
            f"neither the config nor {path} names the model's classes: set "
            'metainfo=dict(classes=...) on the test dataset'
        )
    return tuple(stock['classes'])


def class_counts(model: object) -> set[int]:
    """How many classes each head in a model's config has."""
    counts = (
        part.get('num_classes')
        or (part.get('num_things_classes') or 0) + (part.get('num_stuff_classes') or 0)
        for part in nested_dicts(model)
    )
    return set(filter(None, counts))


def _test_dataset(config: dict) -> dict:
    """The innermost dataset: wrappers such as `ConcatDataset` hold the real ones."""
    loader = config.get('test_dataloader') or config.get('val_dataloader')
    return next((part for part in nested_dicts(loader) if part.get('pipeline')), {})


def _is_writable(key: str, value: object) -> bool:
    try:
        config_text({key: value})
    except InputError as error:
        print_log(f"An export leaves out the config's {key}: {error}", 'current', logging.WARNING)
        return False
    return True
