"""A detector before and after adaptation, on a sample of the target images."""

import copy
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torchvision.ops import box_convert, box_iou

from mmsfdaca.apis.detector import Detections, detect
from mmsfdaca.datasets.unlabeled import UnlabeledDataset
from mmsfdaca.detectors import SavedDetector
from mmsfdaca.engine.health import confident_score
from mmsfdaca.report.pictures import PICTURE_SIDE

SAMPLED_IMAGES = 60
SHOWN_IMAGES = 4  # of each kind: typical, and most changed

Results = list[dict]


def compare(
    source: SavedDetector, adapted: SavedDetector, dataset: UnlabeledDataset
) -> tuple[dict, Iterator[dict]]:
    """Detection statistics for the summary, and pairs of pictures, drawn only when asked for."""
    # Not `get_subset`, whose copies share one memo and so can pick up an earlier call's objects.
    sample = copy.copy(dataset)
    sample.get_subset_(np.random.default_rng(0).permutation(len(dataset))[:SAMPLED_IMAGES].tolist())
    before = list(detect(source, sample))
    after = before if adapted is source else list(detect(adapted, sample))
    score_thr = confident_score(torch.tensor([box['score'] for box in _results(before)]))
    before, after = ([found.above(score_thr) for found in run] for run in (before, after))
    detections = dict(
        images=len(before),
        score_thr=score_thr,
        before=_statistics(before, source.classes),
        after=_statistics(after, source.classes),
    )
    return detections, _pairs(before, after)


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


def _statistics(run: list[Detections], classes: Sequence[str]) -> dict:
    boxes = _results(run)
    counts = Counter(box['category_name'] for box in boxes)
    return dict(
        per_image={name: counts[name] / len(run) for name in classes},
        mean_score=float(np.mean([box['score'] for box in boxes])) if boxes else None,
    )


def _pairs(before: list[Detections], after: list[Detections]) -> Iterator[dict]:
    changes = [changed_boxes(old.results, new.results) for old, new in zip(before, after)]
    by_change = sorted(range(len(changes)), key=lambda index: -changes[index])
    most = [index for index in by_change[:SHOWN_IMAGES] if changes[index]]
    others = [index for index in range(len(changes)) if index not in most]
    typical = sorted(others, key=lambda index: not after[index].results)[:SHOWN_IMAGES]
    for index in (*typical, *most):
        yield dict(
            kind='most_changed' if index in most else 'typical',
            name=before[index].file_name,
            changes=changes[index],
            before=before[index].drawn(PICTURE_SIDE),
            after=after[index].drawn(PICTURE_SIDE),
        )
