"""A scenario for a user's own detector and images."""

import math
import os
from collections.abc import Sequence
from importlib.util import find_spec

from mmsfdaca.compat.devices import on_gpu
from mmsfdaca.config.loading import imports_of, load_config

EPOCHS = 12  # as in the paper, so its teacher moves as often whatever the number of images
CACHE = 256  # megabytes of decoded images, in each process that loads any


def run_length(images: int) -> int:
    """Steps for a number of images: a few passes over 50 of them, and a sample of 50,000."""
    return min(max(round(30 * math.sqrt(images)), 240), 6000)


def schedule(iters: int) -> dict:
    return dict(type='ResumableTrainLoop', max_iters=iters, epoch_length=math.ceil(iters / EPOCHS))


def optimiser_for(source: dict | None) -> dict:
    """The kind of optimiser that trained the detector, slowed to suit single noisy images."""
    source = source or {}
    trained_with = source.get('optimizer', {})
    rate = trained_with.get('lr', 0.02)
    if 'Adam' in trained_with.get('type', ''):
        optimizer = dict(type='AdamW', lr=min(rate / 10, 4e-5), weight_decay=1e-4)
    else:
        optimizer = dict(type='SGD', lr=min(rate / 50, 2e-4), momentum=0.9, weight_decay=1e-4)
    clip = source.get('clip_grad') or dict(max_norm=35)
    kept = {key: source[key] for key in ('paramwise_cfg', 'constructor') if source.get(key)}
    return dict(type='OptimWrapper', optimizer=optimizer, clip_grad=clip, **kept)


def derive_scenario(settings: dict, classes: Sequence[str], dataset: dict, iters: int) -> dict:
    """From a detector's `run_settings`, and the arguments of its `UnlabeledDataset`."""
    scenario = load_config('_base_/runtime')
    scenario['custom_imports']['imports'] += [n for n in imports_of(settings) if n != 'mmsfdaca']
    scenario['default_hooks']['guard']['action'] = 'stop'
    scenario['default_hooks']['logger']['interval'] = min(20, iters)
    if find_spec('tensorboard'):
        scenario['visualizer']['vis_backends'].append(dict(type='TensorboardVisBackend'))
    metainfo = dict(classes=classes)
    return dict(
        settings | scenario,
        metainfo=metainfo,
        train_dataloader=dict(
            batch_size=1,
            num_workers=loader_workers(),
            sampler=dict(type='DefaultSampler', shuffle=True),
            dataset=dict(
                type='UnlabeledDataset', **dataset, metainfo=metainfo, cache_megabytes=CACHE
            ),
        ),
        train_cfg=schedule(iters),
        optim_wrapper=optimiser_for(settings.get('optim_wrapper')),
    )


def loader_workers() -> int:
    """Beside a GPU, decoding is the slow part; without one, the cores are already busy."""
    return min(4, os.cpu_count() or 1) if on_gpu() else 0
