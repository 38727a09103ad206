"""`mmsfdaca train`."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from mmengine.logging import print_log
from mmengine.runner import Runner

from mmsfdaca.apis.running import build_runner, config_mistakes, runs_a_model
from mmsfdaca.compat.devices import on_gpu
from mmsfdaca.compat.launchers import is_first_process
from mmsfdaca.config import config_files, load_config
from mmsfdaca.config.loading import files_named
from mmsfdaca.engine.progress import showing_progress
from mmsfdaca.engine.runner import saved_checkpoints
from mmsfdaca.errors import InputError
from mmsfdaca.files import PathLike, owning, protect_inputs


@runs_a_model
def train(
    config: PathLike,
    work_dir: PathLike | None = None,
    cfg_options: dict | None = None,
    resume: bool | str = False,
    amp: bool = False,
    auto_scale_lr: bool = False,
    launcher: str = 'none',
    overwrite: bool = False,
    *,
    device: str | None = None,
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
    if amp and on_gpu():
        run['optim_wrapper'].update(type='AmpOptimWrapper', loss_scale='dynamic')
    elif amp:
        print_log('--amp is for GPUs, and has no effect here', 'current', logging.WARNING)
    read = config_files(config, run)
    return run_training(run, overwrite, str(Path(config).with_suffix('.py')), read)


def run_training(
    run: dict,
    overwrite: bool = False,
    filename: str = 'config.py',
    read: Sequence[PathLike] = (),
    progress: bool = False,
) -> Runner:
    """Train a resolved config. An earlier run in its `work_dir` is replaced only on request.

    `read` are the files that the config came from. `progress` shows a bar in place of the log.
    """
    folder, resume = Path(run['work_dir']), run.get('resume')
    with owning(folder) if is_first_process(run.get('launcher', 'none')) else nullcontext():
        carries_on = resume is True or (
            resume and Path(resume).resolve().parent == folder.resolve()
        )
        earlier = [] if carries_on else saved_checkpoints(folder)
        if earlier and not overwrite:
            raise InputError(f'{folder} holds an earlier run; pass --resume or --overwrite')
        dumped = folder / Path(filename).name  # the runner's copy, unless it is the config itself
        written = [*earlier, None if dumped.resolve() == Path(filename).resolve() else dumped]
        protect_inputs([*read, *files_named(run)], written)
        with config_mistakes():
            runner = build_runner(dict(run, log_level='WARNING') if progress else run, filename)
            runner.replaces = earlier
            with showing_progress(runner) if progress else nullcontext():
                runner.train()
    return runner


def default_work_dir(config: PathLike) -> Path:
    """`sfdaca/c2f` and `source/c2f` share a file name, so the folder's name counts too."""
    path = Path(config)
    return Path('work_dirs', path.parent.name.strip('.'), path.name.removesuffix('.py'))
