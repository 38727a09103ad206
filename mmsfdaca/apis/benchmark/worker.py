"""Doing one run. Its folder holds its config beforehand, and its result or its error afterwards."""

import time
import traceback
from pathlib import Path

import torch

from mmsfdaca.apis.test import run_test
from mmsfdaca.apis.train import run_training
from mmsfdaca.config import load_config
from mmsfdaca.engine.runner import saved_checkpoints
from mmsfdaca.errors import InputError
from mmsfdaca.files import write_json, write_text

CONFIG, RESULT, ERROR, PREDICTIONS = 'config.py', 'result.json', 'error.txt', 'predictions.json'


def attempt(folder: Path) -> None:
    try:
        write_json(folder / RESULT, _train_and_test(folder), indent=1)
    except Exception as error:  # whatever it is, the other runs go on
        traceback.print_exc()
        write_text(folder / ERROR, str(error) if isinstance(error, InputError) else repr(error))


def _train_and_test(folder: Path) -> dict:
    config = dict(load_config(folder / CONFIG), work_dir=str(folder))
    checkpoint, result = config.get('load_from'), dict[str, object](device=_device())
    if 'train_cfg' in config:
        result |= _train(dict(config, experiment_name=f'{folder.name}-train'), folder)
        checkpoint = folder / str(result['checkpoint'])
    if 'test_dataloader' in config:
        config['experiment_name'] = f'{folder.name}-test'
        figures = run_test(config, str(checkpoint), out=folder / PREDICTIONS)
        finite = {key: float(value) for key, value in figures.items() if abs(value) < float('inf')}
        result['figures'] = finite
    return result


def _train(config: dict, folder: Path) -> dict:
    """The time covers building, preparation and every step; a resumed run's is not known."""
    resumed, start = bool(saved_checkpoints(folder)), time.perf_counter()
    steps = run_training(dict(config, resume=resumed), filename=str(folder / CONFIG)).iter
    seconds = None if resumed else time.perf_counter() - start
    if not (saved := saved_checkpoints(folder)):
        raise InputError('the run saved no checkpoint to test: keep default_hooks.checkpoint')
    for earlier in saved[:-1]:
        earlier.unlink()
    return dict(checkpoint=saved[-1].name, steps=steps, seconds=seconds)


def _device() -> str:
    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    return f'{torch.get_num_threads()} CPU thread(s)'
