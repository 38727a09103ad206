"""Time and memory outside the training step, on small and large inputs.

python benchmarks/commands.py DEMO_DIR MINI_DIR     # after `mmsfdaca demo --out DEMO_DIR`
"""

import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mmsfdaca.register  # isort: skip  # before mmdet.apis, which needs the ops
import numpy as np
import torch
from mmdet.apis import inference_detector, init_detector
from mmdet.registry import HOOKS
from mmengine.device import get_device
from mmengine.hooks import Hook
from mmengine.runner import Runner
from PIL import Image

from mmsfdaca.apis.test import test
from mmsfdaca.checkpoint import read_checkpoint, write_checkpoint
from mmsfdaca.demo.scenes import write_scenes

STEPS = 2000
LARGE = (2048, 1024)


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


def enlarged(labels: Path, folder: Path, count: int) -> Path:
    """The first images of a COCO file as 2048x1024 PNGs, with their boxes."""
    coco = json.loads(labels.read_text())
    images = {image['id']: image for image in coco['images'][:count]}
    boxes = [box for box in coco['annotations'] if box['image_id'] in images]
    for box in boxes:
        image = images[box['image_id']]
        box['bbox'] = (
            np.tile(np.divide(LARGE, (image['width'], image['height'])), 2) * box['bbox']
        ).tolist()
    for image in images.values():
        name = f'{image["id"]}.png'
        Image.open(labels.parent / image['file_name']).resize(LARGE).save(
            folder / name, compress_level=1
        )
        image.update(file_name=name, width=LARGE[0], height=LARGE[1])
    path = folder / f'{count}.json'
    path.write_text(json.dumps(dict(coco, images=list(images.values()), annotations=boxes)))
    return path


def time_inference(name: str, config: str, checkpoint: Path, labels: Path, scratch: Path) -> None:
    plain = mmsfdaca.export(checkpoint, scratch / 'plain', config=config, overwrite=True)
    with timed(f'{name}: stock inference_detector'):
        stock = init_detector(plain['config'], plain['checkpoint'], device=get_device())
        for image in json.loads(labels.read_text())['images']:
            inference_detector(stock, str(labels.parent / image['file_name']))
    with timed(f'{name}: predict'):
        mmsfdaca.predict(config, checkpoint, labels, scratch / 'results.json', overwrite=True)
    with timed(f'{name}: test'):
        options = {'test_dataloader.dataset.ann_file': str(labels), 'log_level': 'ERROR'}
        test(config, checkpoint, scratch / 'test', options)


def time_processes(labels: Path, results: Path) -> None:
    for arguments in (['--help'], ['evaluate', labels, results]):
        with timed(f'mmsfdaca {arguments[0]}, as a process'):
            subprocess.run(
                [sys.executable, '-m', 'mmsfdaca', *arguments], check=True, capture_output=True
            )


def time_checkpoints(scratch: Path) -> None:
    for tensors, size in ((1, '40 MB'), (40, '1.6 GB')):
        weights = {str(layer): torch.randn(10_000_000) for layer in range(tensors)}
        with timed(f'{size}: torch.save'):
            torch.save(weights, scratch / 'stock.pth')
        with timed(f'{size}: writing a checkpoint'):
            write_checkpoint(scratch / 'ours.pth', weights)
        with timed(f'{size}: reading it'):
            read_checkpoint(scratch / 'ours.pth')


def main(demo: Path, mini: Path, scratch: Path) -> None:
    os.environ['MMSFDACA_MINI'] = str(mini)
    small = 'source/demo', demo / 'adapted/adapted.pth'
    road = 'mini/day2fog', mini / 'day_r18.pth'
    few, many = demo / 'data/fog_val.json', write_scenes(scratch / 'many', 1000, seed=9)
    large = enlarged(mini / 'fog_val.json', scratch, 100)
    time_inference('100 scenes', *small, few, scratch)
    time_processes(few, scratch / 'results.json')
    time_inference('1,000 scenes', *small, many, scratch)
    time_inference('500 road frames', *road, mini / 'fog_val.json', scratch)
    time_inference('100 large frames', *road, large, scratch)
    time_checkpoints(scratch)
    for name, detector, labels in (('100 scenes', small, few), ('100 large frames', road, large)):
        with timed(f'{name}: adapt for one step, with --val'):
            mmsfdaca.adapt(*detector, labels, scratch / name, iters=1, val=labels)
    options = {'default_hooks.memory': dict(type='PrintMemory')}
    mmsfdaca.adapt(*small, demo / 'data/fog', scratch / 'long', iters=STEPS, cfg_options=options)


if __name__ == '__main__':
    with tempfile.TemporaryDirectory() as folder:
        main(*(Path(argument).absolute() for argument in sys.argv[1:3]), Path(folder))
