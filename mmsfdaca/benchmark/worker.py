"""Doing one run. Its folder holds its config beforehand, and its result or its error afterwards."""

import logging
import math
import time
import traceback
from logging.handlers import BufferingHandler
from pathlib import Path

import torch

from mmsfdaca.apis.adaptation import run_adaptation
from mmsfdaca.apis.running import build_runner, config_mistakes
from mmsfdaca.apis.test import build_tester
from mmsfdaca.checkpoint import write_checkpoint
from mmsfdaca.compat.devices import on_gpu, using_device
from mmsfdaca.config import ADAPTER, load_config
from mmsfdaca.config.text import nested_dicts
from mmsfdaca.engine.runner import saved_checkpoints
from mmsfdaca.errors import InputError
from mmsfdaca.files import owning, write_json, write_text

CONFIG, RESULT, ERROR, PREDICTIONS = 'config.py', 'result.json', 'error.txt', 'predictions.json'
ADAPTED = 'adapted.pth'


def attempt(folder: Path) -> None:
    try:
        # Locked, since a killed benchmark may have left this run's process alive.
        with owning(folder), using_device(), config_mistakes():
            write_json(folder / RESULT, _train_and_test(folder), indent=1)
    except Exception as error:  # whatever it is, the other runs go on
        traceback.print_exc()
        write_text(folder / ERROR, str(error) if isinstance(error, InputError) else repr(error))


def _train_and_test(folder: Path) -> dict:
    config = dict(load_config(folder / CONFIG), work_dir=str(folder))
    checkpoint, result = Path(config.get('load_from') or ''), dict[str, object](device=_device())
    if 'train_cfg' in config:
        result |= _train(dict(config, experiment_name=f'{folder.name}-train'), folder)
        checkpoint = folder / (ADAPTED if 'stopped' in result else str(result['checkpoint']))
    if 'test_dataloader' in config:
        result |= _test(dict(config, experiment_name=f'{folder.name}-test'), checkpoint, folder)
    return result


def _train(config: dict, folder: Path) -> dict:
    """The time covers building, preparation and every step; a resumed run's is not known."""
    resumed, start = bool(saved_checkpoints(folder)), time.perf_counter()
    runner, result = build_runner(dict(config, resume=resumed), str(folder / CONFIG)), {}
    if config['model']['type'] == ADAPTER:
        weights, outcome = run_adaptation(runner)
        write_checkpoint(folder / ADAPTED, dict(state_dict=weights))
        result = {key: outcome[key] for key in ('stopped', 'choice', 'unchanged')}
    else:
        runner.train()
    seconds = None if resumed else time.perf_counter() - start
    if not (saved := saved_checkpoints(folder)) and not result:
        raise InputError('the run saved no checkpoint to test: keep default_hooks.checkpoint')
    for earlier in saved[:-1]:
        earlier.unlink()
    return dict(
        result, checkpoint=saved[-1].name if saved else None, steps=runner.iter, seconds=seconds
    )


def _test(config: dict, checkpoint: Path, folder: Path) -> dict:
    """The scenario's own metrics and COCO mAP, with the warnings that came with them."""
    own = config['test_evaluator']
    config['test_evaluator'] = evaluators = [own] if isinstance(own, dict) else list(own)
    if ap := next((one for one in nested_dicts(own) if one.get('type') == 'APMetric'), None):
        same_boxes = {key: ap.get(key) for key in ('ann_file', 'classes', 'class_map')}
        evaluators.append(dict(type='CocoAPMetric', **same_boxes))
    runner = build_tester(config, checkpoint, out=folder / PREDICTIONS)
    (log := BufferingHandler(capacity=10_000)).setLevel(logging.WARNING)
    runner.logger.addHandler(log)
    metrics = {key: float(value) for key, value in runner.test().items() if math.isfinite(value)}
    warnings = dict.fromkeys(record.getMessage() for record in log.buffer)
    return dict(figures=metrics, warnings=list(warnings))


def _device() -> str:
    return torch.cuda.get_device_name() if on_gpu() else f'{torch.get_num_threads()} CPU thread(s)'
