"""Spreading runs over processes and GPUs."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue

import torch

from mmsfdaca.benchmark.runs import Run
from mmsfdaca.benchmark.worker import CONFIG, ERROR, attempt
from mmsfdaca.config import config_text
from mmsfdaca.errors import one_line
from mmsfdaca.files import write_text

LOG = 'output.log'


def complete(runs: Sequence[Run], jobs: int | None, overwrite: bool, device: str | None) -> None:
    """Do each unfinished run in a process of its own or, with no jobs, in this one."""
    waiting: dict[Path, Run] = {}
    for run in runs:
        if run.folder and (overwrite or not run.result):
            waiting.setdefault(run.folder, run)
        elif run.folder:
            _say(f'{run.name}: finished earlier')
    slots = environments(jobs or None, len(waiting), device)
    free: SimpleQueue[dict[str, str]] = SimpleQueue()
    for slot in slots:
        free.put(slot)

    def work(folder: Path) -> None:
        run, slot = waiting[folder], free.get()
        try:
            _say(f'{run.name}: running in {folder}')
            _set_up(folder, run.config, overwrite)
            attempt(folder) if jobs == 0 else _attempt_apart(folder, slot)
        finally:
            free.put(slot)
        _say(f'{run.name}: {"done" if run.result else f"failed: {_error(folder)}"}')

    with ThreadPoolExecutor(len(slots)) as pool:
        list((map if jobs == 0 else pool.map)(work, waiting))
    for run in runs:
        if run.folder and not run.result:
            run.error = _error(run.folder)


def environments(jobs: int | None, runs: int, device: str | None = None) -> list[dict[str, str]]:
    """For each job, the variables that give it a GPU, in turn, and its share of the threads."""
    count = torch.cuda.device_count()
    visible = os.environ.get('CUDA_VISIBLE_DEVICES')
    gpus = (visible.split(',') if visible else [str(index) for index in range(count)])[:count]
    if device and (index := torch.device(device).index) is not None:
        gpus = [gpus[index]]
    elif str(device) == 'cpu':
        gpus = ['-1']  # Windows cannot set an empty variable
    jobs = max(1, min(jobs or len(gpus), runs))
    threads = dict(OMP_NUM_THREADS=str(max(1, torch.get_num_threads() // jobs)))
    if not gpus:
        return [threads] * jobs
    return [dict(threads, CUDA_VISIBLE_DEVICES=gpus[job % len(gpus)]) for job in range(jobs)]


def _set_up(folder: Path, config: dict, afresh: bool) -> None:
    if afresh and folder.exists():
        shutil.rmtree(folder)
    (folder / ERROR).unlink(missing_ok=True)
    write_text(folder / CONFIG, config_text(config))


def _attempt_apart(folder: Path, variables: dict[str, str]) -> None:
    command = [sys.executable, '-m', __package__, str(folder.resolve())]
    variables = dict(variables, PYTHONPATH=os.pathsep.join(sys.path))  # for custom_imports
    with (folder / LOG).open('ab') as log:
        ended = subprocess.run(command, env=os.environ | variables, stdout=log, stderr=log)
    if ended.returncode:  # as when the system kills it for its memory
        write_text(folder / ERROR, f'its process ended with status {ended.returncode}; see {LOG}')


def _error(folder: Path) -> str:
    path = folder / ERROR
    return path.read_text(encoding='utf-8') if path.is_file() else 'its process left no result'


def _say(text: str) -> None:
    print(f'{one_line(text)}\n', end='', file=sys.stderr, flush=True)
