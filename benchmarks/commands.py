"""Time and memory outside the training step, on the demo's detector and scenes.

python benchmarks/commands.py DEMO_DIR      # after `mmsfdaca demo --out DEMO_DIR`
"""

import gc
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

import mmsfdaca
from mmsfdaca.apis.test import test
from mmsfdaca.checkpoint import read_checkpoint, write_checkpoint
from mmsfdaca.demo.scenes import write_scenes

STEPS = 2000


@contextmanager
def timed(label: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f'{label}: {time.perf_counter() - start:.2f} s', file=sys.stderr)


@HOOKS.register_module()
class PrintMemory(Hook):
    def after_train_iter(self, runner: Runner, *args: object, **kwargs: object) -> None:
        if self.every_n_train_iters(runner, STEPS // 4):
            gc.collect()
            pages = int(Path('/proc/self/statm').read_text().split()[1])
            print(
                f'Resident at step {runner.iter + 1}: {pages * 4096 / 1e6:.0f} MB', file=sys.stderr
            )


def main(demo: Path, scratch: Path) -> None:
    config, checkpoint = 'source/demo', demo / 'adapted/adapted.pth'
    val = demo / 'data/fog_val.json'
    with timed('predict, 100 images'):
        mmsfdaca.predict(config, checkpoint, val, scratch / 'results.json')
    many = write_scenes(scratch / 'many', 1000, seed=9)
    with timed('predict, 1,000 images'):
        mmsfdaca.predict(config, checkpoint, many, scratch / 'many_results.json')
    for labels in (val, many):
        with timed(f'test, {labels.name}'):
            options = {'test_dataloader.dataset.ann_file': str(labels), 'log_level': 'ERROR'}
            test(config, checkpoint, scratch / 'test', options)
    for arguments in (['--help'], ['evaluate', val, scratch / 'results.json']):
        with timed(f'mmsfdaca {arguments[0]}, as a process'):
            subprocess.run(
                [sys.executable, '-m', 'mmsfdaca', *arguments], check=True, capture_output=True
            )
    weights = {str(layer): torch.randn(10_000_000) for layer in range(40)}
    with timed('writing a 1.6 GB checkpoint, as large as that of VGG16'):
        write_checkpoint(scratch / 'large.pth', weights)
    del weights
    with timed('reading it'):
        read_checkpoint(scratch / 'large.pth')

    options = {'default_hooks.memory': dict(type='PrintMemory')}
    paths = config, checkpoint, demo / 'data/fog'
    mmsfdaca.adapt(*paths, scratch / 'long', iters=STEPS, cfg_options=options)
    with timed('adapt with one step: ranking the lenses, the guard, export and the report'):
        mmsfdaca.adapt(*paths, scratch / 'short', iters=1)


if __name__ == '__main__':
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).absolute(), Path(folder))
