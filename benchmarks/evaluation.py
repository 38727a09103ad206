"""Time AP against pycocotools and mmdet, its growth with size, and the bootstrap.

    python -m benchmarks.evaluation [--images 5000] [--repeats 3]

Every implementation starts from its own in-memory form of the same boxes, and the best of the
repeats is reported. Both sides of each comparison must give the same mAP.
"""

import argparse
import io
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmsfdaca.apis.evaluate import evaluate
from mmsfdaca.coco import Annotations, Boxes
from mmsfdaca.evaluation.average_precision import APOptions, AveragePrecision
from mmsfdaca.evaluation.eval_set import make_eval_set
from mmsfdaca.evaluation.summary import metrics_of
from mmsfdaca.files import write_json

CLASSES = [f'class{number}' for number in range(8)]
BOXES_PER_IMAGE, PREDICTIONS_PER_IMAGE = 15, 100
Scene = tuple[Annotations, Annotations]


def make_scene(images: int) -> Scene:
    """Street-like: a few classes hold most boxes, and a third of the predictions are near one."""
    random = np.random.default_rng(0)
    shares = 0.5 ** np.arange(len(CLASSES))

    def scatter(per_image: int) -> Boxes:
        count = images * per_image
        starts, sizes = random.uniform(50, 1000, (count, 2)), random.uniform(40, 200, (count, 2))
        labels = random.choice(len(CLASSES), count, p=shares / shares.sum())
        owners, scores = np.arange(images).repeat(per_image), random.beta(1, 4, count)
        return Boxes(owners, labels, np.c_[starts, starts + sizes], scores, np.zeros(count, bool))

    truth = scatter(BOXES_PER_IMAGE)
    near = truth[np.arange(len(truth)).repeat(2)]
    moved = near.corners + random.uniform(-0.3, 0.3, (len(near), 4)) * np.tile(near.sizes, 2)
    near = replace(near, corners=moved, scores=random.beta(3, 2, len(near)))
    found = Boxes.concatenate([near, scatter(PREDICTIONS_PER_IMAGE - 2 * BOXES_PER_IMAGE)])
    found = found[np.argsort(found.images, kind='stable')]
    entries = [{'id': number} for number in range(images)]
    return Annotations('truth', entries, CLASSES, truth), Annotations(
        'found', entries, CLASSES, found
    )


def save_scene(scene: Scene, folder: Path) -> tuple[Path, Path]:
    def records(boxes: Boxes) -> list[dict]:
        columns = boxes.images, boxes.labels, np.c_[boxes.corners[:, :2], boxes.sizes], boxes.scores
        fields = 'image_id', 'category_id', 'bbox', 'score'
        return [dict(zip(fields, row)) for row in zip(*(column.tolist() for column in columns))]

    annotations, predictions = scene
    gt = {
        'info': {},
        'images': annotations.images,
        'categories': [{'id': number, 'name': name} for number, name in enumerate(CLASSES)],
        'annotations': [
            {**box, 'id': number, 'area': box['bbox'][2] * box['bbox'][3], 'iscrowd': 0}
            for number, box in enumerate(records(annotations.boxes), 1)
        ],
    }
    write_json(folder / 'gt.json', gt)
    write_json(folder / 'results.json', records(predictions.boxes))
    return folder / 'gt.json', folder / 'results.json'


def our_map(scene: Scene, interpolation: str = 'all-point') -> float:
    measure = AveragePrecision(make_eval_set(*scene), APOptions(0.5, interpolation))
    return metrics_of([measure])[('mAP',)]


def load_coco(gt: Path, results: Path) -> tuple[COCO, COCO]:
    truth = COCO(gt)
    return truth, truth.loadRes(str(results))


def coco_map(truth: COCO, found: COCO) -> float:
    scorer = COCOeval(truth, found, 'bbox')
    scorer.params.iouThrs, scorer.params.maxDets = [0.5], [PREDICTIONS_PER_IMAGE]
    scorer.params.areaRng, scorer.params.areaRngLbl = [[0, 1e10]], ['all']
    scorer.evaluate()
    scorer.accumulate()
    return 100 * scorer.eval['precision'].mean()


def mmdet_scorer(scene: Scene) -> Callable[[], float]:
    from mmdet.evaluation import eval_map  # only once mmsfdaca is imported

    images = len(scene[0].images)
    true, found = (
        [part.boxes[rows] for rows in np.arange(len(part.boxes)).reshape(images, -1)]
        for part in scene
    )
    truth = [{'bboxes': boxes.corners, 'labels': boxes.labels} for boxes in true]
    results = [
        [np.c_[boxes.corners, boxes.scores][boxes.labels == label] for label in range(len(CLASSES))]
        for boxes in found
    ]
    return lambda: 100 * eval_map(results, truth, logger='silent')[0]


def timed(work: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        with redirect_stdout(io.StringIO()):
            value = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), value


def compare(
    name: str, ours: Callable[[], float], theirs: Callable[[], float], repeats: int
) -> None:
    (our_time, our_value), (their_time, their_value) = timed(ours, repeats), timed(theirs, repeats)
    np.testing.assert_allclose(our_value, their_value, atol=1e-3)
    print(
        f'{name}: {their_time:.2f} s against our {our_time:.2f} s, {their_time / our_time:.1f}x '
        f'(mAP {their_value:.4f} and {our_value:.4f})'
    )


def compare_with_others(scene: Scene, folder: Path, repeats: int) -> None:
    compare('mmdet eval_map', partial(our_map, scene), mmdet_scorer(scene), repeats)
    files = save_scene(scene, folder)
    compare(
        'pycocotools, from the JSON files',
        lambda: evaluate(*files, metric='ap', interpolation='101-point')['mAP'],
        lambda: coco_map(*load_coco(*files)),
        repeats,
    )
    _, loaded = timed(partial(load_coco, *files), 1)
    compare(
        'pycocotools', partial(our_map, scene, '101-point'), partial(coco_map, *loaded), repeats
    )


def report_growth(images: int, repeats: int) -> None:
    scene = make_scene(images)
    seconds, _ = timed(partial(our_map, scene), repeats)
    tracemalloc.start()
    our_map(scene)
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    print(
        f'{images:,} images, {len(scene[1].boxes):,} predictions: {seconds:.2f} s, {peak:.0f} MiB'
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('--images', type=int, default=5000)
    parser.add_argument('--repeats', type=int, default=3)
    args = parser.parse_args()
    for images in (args.images, 10 * args.images):
        report_growth(images, args.repeats)
    with tempfile.TemporaryDirectory() as folder:
        files = save_scene(make_scene(args.images // 10), Path(folder))
        seconds, _ = timed(partial(evaluate, *files, bootstrap=1000), args.repeats)
        print(f'1,000 draws of every metric on {args.images // 10:,} images: {seconds:.2f} s')
        compare_with_others(make_scene(args.images), Path(folder), args.repeats)


if __name__ == '__main__':
    main()
