"""A detector before and after adaptation, on the target images and on labelled ones."""

import copy
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torchvision.ops import box_convert, box_iou

from mmsfdaca.apis.detector import Detections, detect
from mmsfdaca.apis.evaluate import evaluate
from mmsfdaca.coco import read_annotations
from mmsfdaca.coco.names import classes_in_common
from mmsfdaca.datasets.progress import with_progress
from mmsfdaca.datasets.unlabeled import UnlabeledDataset
from mmsfdaca.detectors import SavedDetector
from mmsfdaca.engine.health import confident_score
from mmsfdaca.errors import InputError
from mmsfdaca.files import PathLike

SAMPLED_IMAGES = 60
SHOWN_IMAGES = 4  # of each kind: typical, and most changed
PICTURE_SIDE = 800

Results = list[dict]


def check_labelled(detector: SavedDetector, val: PathLike) -> None:
    """Refuse a labelled set that could not be scored, before the run and not after it."""
    annotations = read_annotations(val)
    classes_in_common(detector.classes, annotations.classes, annotations.source)
    if not len(annotations.boxes):
        raise InputError(f'{val} has no boxes to score against')
    detector.dataset(val, skip_unreadable=False)


def compare(
    source: SavedDetector,
    adapted: SavedDetector,
    dataset: UnlabeledDataset,
    val: PathLike | None,
    with_pictures: bool,
) -> tuple[dict, dict]:
    """Figures for the summary, and pictures for the page."""
    # Not `get_subset`, whose copies share one memo and so can pick up an earlier call's objects.
    sample = copy.copy(dataset)
    sample.get_subset_(np.random.default_rng(0).permutation(len(dataset))[:SAMPLED_IMAGES].tolist())
    before, after = (list(detect(detector, sample)) for detector in (source, adapted))
    score_thr = confident_score(torch.tensor([box['score'] for box in _results(before)]))
    before, after = ([found.above(score_thr) for found in run] for run in (before, after))
    detections = dict(
        images=len(before),
        score_thr=score_thr,
        before=_census(before, source.classes),
        after=_census(after, source.classes),
    )
    figures = dict(detections=detections, val=val and _validate(source, adapted, val))
    return figures, _pictures(before, after) if with_pictures else {}


def changed_boxes(before: Results, after: Results) -> int:
    """How many boxes of either list have no partner of their class, at IoU 0.5, in the other."""
    if not before or not after:
        return len(before) + len(after)
    old, new = (
        box_convert(torch.tensor([box['bbox'] for box in found]), 'xywh', 'xyxy')
        for found in (before, after)
    )
    alike = torch.tensor([[a['category_id'] == b['category_id'] for b in after] for a in before])
    paired = (box_iou(old, new) >= 0.5) & alike
    return int((~paired.any(dim=0)).sum() + (~paired.any(dim=1)).sum())


def _results(run: Iterable[Detections]) -> Results:
    return [box for found in run for box in found.results]


def _census(run: list[Detections], classes: Sequence[str]) -> dict:
    boxes = _results(run)
    counts = Counter(box['category_name'] for box in boxes)
    return dict(
        per_image={name: counts[name] / len(run) for name in classes},
        mean_score=float(np.mean([box['score'] for box in boxes])) if boxes else None,
    )


def _validate(source: SavedDetector, adapted: SavedDetector, val: PathLike) -> dict:
    labelled = source.dataset(val, skip_unreadable=False)
    before, after = (
        _results(with_progress(detect(detector, labelled), 'Scoring', len(labelled)))
        for detector in (source, adapted)
    )
    names = ['adapted', 'source']
    return evaluate(val, after, against=before, names=names, model_classes=source.classes)


def _pictures(before: list[Detections], after: list[Detections]) -> dict:
    changes = [changed_boxes(old.results, new.results) for old, new in zip(before, after)]
    by_change = sorted(range(len(changes)), key=lambda index: -changes[index])
    most = [index for index in by_change[:SHOWN_IMAGES] if changes[index]]
    others = [index for index in range(len(changes)) if index not in most]
    typical = sorted(others, key=lambda index: not after[index].results)[:SHOWN_IMAGES]

    def pair(index: int) -> dict:
        return dict(
            name=before[index].file_name,
            changes=changes[index],
            before=before[index].drawn(PICTURE_SIDE),
            after=after[index].drawn(PICTURE_SIDE),
        )

    return dict(typical=[*map(pair, typical)], most_changed=[*map(pair, most)])
