"""Time image loading against the stock loader, and the listing of a large folder.

python -m benchmarks.images [--files 100000]
"""

import argparse
import tempfile
import time
import timeit
import tracemalloc
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from mmcv.transforms import LoadImageFromFile

from mmsfdaca.datasets.loading import LoadImage
from mmsfdaca.datasets.unlabeled import UnlabeledDataset


def scene(width: int, height: int) -> np.ndarray:
    coarse = np.random.default_rng(0).integers(0, 256, (height // 8, width // 8, 3), np.uint8)
    return cv2.resize(coarse, (width, height))


def time_loading(folder: Path) -> None:
    for name, size in (('a.jpg', (1280, 720)), ('a.png', (2048, 1024))):
        cv2.imwrite(str(folder / name), scene(*size))
        for loader in (LoadImageFromFile(), LoadImage()):
            load = partial(loader.transform, {'img_path': str(folder / name)})
            best = min(timeit.repeat(load, number=1, repeat=30))
            print(f'{name} {size}, {type(loader).__name__}: {1000 * best:.1f} ms')


def time_listing(folder: Path, files: int) -> None:
    content = cv2.imencode('.jpg', scene(96, 64))[1].tobytes()
    for number in range(files):
        path = folder / f'{number // 1000:03d}/{number:06d}.jpg'
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    start = time.perf_counter()
    UnlabeledDataset(folder)
    seconds = time.perf_counter() - start
    tracemalloc.start()
    dataset = UnlabeledDataset(folder)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    print(f'{len(dataset)} files: {seconds:.2f} s, {kept / 1e6:.1f} MB kept, {peak / 1e6:.1f} peak')


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--files', type=int, default=100_000)
    files = parser.parse_args().files
    with tempfile.TemporaryDirectory() as scratch:
        time_loading(Path(scratch))
        for count in (1000, files):
            time_listing(Path(scratch, str(count)), count)
