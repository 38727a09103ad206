"""Time each fast path: the same short run of SF-DACA, with that part alone turned off.

The runs take their steps in turn, so that a busy machine slows them alike.

python benchmarks/parts.py [--steps N] [--precision auto|fp32]
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from unittest.mock import patch

import torch

from mmsfdaca.apis.running import build_runner
from mmsfdaca.config import load_config
from mmsfdaca.engine.batches import batches_from

FAST = 'mmsfdaca.detectors.mmdet.fast'
WITHOUT: dict[str, Callable[[], AbstractContextManager]] = {
    'nothing': nullcontext,
    'all of fast/': lambda: patch.dict(os.environ, MMSFDACA_FAST='0'),
    'channels-last': lambda: patch(f'{FAST}.to_channels_last', lambda network: network),
    'quick heads': lambda: patch(f'{FAST}.is_recognised', lambda _: False),
    'their pooling': lambda: patch(
        f'{FAST}.heads.pool',
        lambda stock, maps, rois: stock(maps[: stock.num_inputs], torch.from_numpy(rois)),
    ),
}


def stepper(work_dir: str, precision: str) -> Callable[[int], None]:
    """A function that loads a batch and takes a step on it, hooks and all."""
    options = {'model.precision': precision, 'work_dir': work_dir, 'log_level': 'ERROR'}
    run = load_config('mini/day2fog', options)
    del run['default_hooks']['guard']
    runner = build_runner(run)
    with patch.object(type(runner.train_loop), 'run'):
        runner.train()  # everything before the first step
    runner.call_hook('before_train')
    runner.call_hook('before_train_epoch')
    loop, batches = runner.train_loop, batches_from(0, runner.train_dataloader, 0)
    loop._key = (0,)
    return lambda step: loop.run_iter(step, next(batches))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('--steps', type=int, default=30)
    parser.add_argument('--precision', choices=['auto', 'fp32'], default='auto')
    args = parser.parse_args()
    seconds, steppers = dict.fromkeys(WITHOUT, 0.0), {}
    with tempfile.TemporaryDirectory() as folder:
        for index, (name, without) in enumerate(WITHOUT.items()):
            with without():
                steppers[name] = stepper(f'{folder}/{index}', args.precision)
                steppers[name](0)  # the warm-up
        for step in range(1, args.steps + 1):
            for name, without in WITHOUT.items():
                with without():
                    start = time.process_time()
                    steppers[name](step)
                    seconds[name] += time.process_time() - start
    for name, total in seconds.items():
        print(f'without {name:14} {total:6.1f} s  {total / seconds["nothing"] - 1:+.0%}')


if __name__ == '__main__':
    main()
