"""`mmsfdaca train`."""

import logging
from pathlib import Path

import torch
from mmengine.logging import print_log
from mmengine.runner import Runner

from mmsfdaca.apis.running import build_runner, config_mistakes
from mmsfdaca.config import load_config
from mmsfdaca.engine.runner import saved_checkpoints
from mmsfdaca.errors import InputError
from mmsfdaca.files import PathLike


def train(
    config: PathLike,
    work_dir: PathLike | None = None,
    cfg_options: dict | None = None,
    resume: bool | str = False,
    amp: bool = False,
    auto_scale_lr: bool = False,
    launcher: str = 'none',
    overwrite: bool = False,
) -> Runner:
    """Train or adapt from a config file or a shipped name. `resume` may be a checkpoint's path."""
    run = load_config(config, cfg_options)
    for key in ('model', 'train_dataloader', 'train_cfg', 'optim_wrapper'):
        if not run.get(key):
            raise InputError(f'{config} cannot be trained: it has no {key}')
    run.update(launcher=launcher, resume=resume or run.get('resume', False))
    run['work_dir'] = str(work_dir or run.get('work_dir') or default_work_dir(config))
    if auto_scale_lr:
        if 'base_batch_size' not in run.get('auto_scale_lr', {}):
            raise InputError('--auto-scale-lr needs auto_scale_lr.base_batch_size in the config')
        run['auto_scale_lr']['enable'] = True
    if amp and torch.cuda.is_available():
        run['optim_wrapper'].update(type='AmpOptimWrapper', loss_scale='dynamic')
    elif amp:
        print_log('--amp is for GPUs, and has no effect here', 'current', logging.WARNING)
    return run_training(run, overwrite, str(Path(config).with_suffix('.py')))


def run_training(run: dict, overwrite: bool = False, filename: str = 'config.py') -> Runner:
    """Train a resolved config. An earlier run in its `work_dir` is replaced only on request."""
    earlier = [] if run.get('resume') else saved_checkpoints(run['work_dir'])
    if earlier and not overwrite:
        raise InputError(f'{run["work_dir"]} holds an earlier run; pass --resume or --overwrite')
    if run.get('load_from') and Path(run['load_from']).resolve() in map(Path.resolve, earlier):
        raise InputError(f'this run would replace its own load_from, {run["load_from"]}')
    with config_mistakes():
        runner = build_runner(run, filename)
        runner.replaces = earlier
        runner.train()
    return runner


def default_work_dir(config: PathLike) -> Path:
    """`sfdaca/c2f` and `source/c2f` share a file name, so the folder's name counts too."""
    path = Path(config)
    return Path('work_dirs', path.parent.name.strip('.'), path.name.removesuffix('.py'))
