"""The measures as MMDetection metrics, for `val_evaluator` and `test_evaluator`."""

import logging
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import METRICS
from mmdet.structures.bbox import get_box_tensor
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log

from mmsfdaca.coco import Annotations, Boxes, as_results, category_ids, read_annotations
from mmsfdaca.coco.results import locate_by_id, locate_by_name
from mmsfdaca.errors import InputError, some_of
from mmsfdaca.evaluation.average_precision import APOptions, AveragePrecision
from mmsfdaca.evaluation.classification import Classification, ClassificationOptions
from mmsfdaca.evaluation.coco_ap import CocoAP
from mmsfdaca.evaluation.eval_set import EvalSet, make_eval_set
from mmsfdaca.evaluation.export import export_csv
from mmsfdaca.evaluation.froc import FROC, RATES, FROCOptions
from mmsfdaca.evaluation.measure import Measure
from mmsfdaca.evaluation.summary import metrics_of, protocol_of, warnings_of
from mmsfdaca.files import PathLike, write_json


class BoxMetric(BaseMetric):
    """Collects each image's boxes, and scores them once all processes are done.

    Args:
        ann_file: A COCO file to take the true boxes from, its classes matched to the model's by
            name. By default they come from the samples, which must hold them at the original
            image's scale: `LoadAnnotations` goes after `Resize`, as in the stock configs.
        classes: Score only these classes.
        class_map: New names for classes, of the model or the annotations: `{'van': 'car'}`.
    """

    default_prefix = ''

    def __init__(
        self,
        ann_file: PathLike | None = None,
        classes: Sequence[str] | None = None,
        class_map: Mapping[str, str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.annotations = read_annotations(ann_file) if ann_file else None
        self.classes, self.class_map = classes, class_map

    @abstractmethod
    def measures(self, eval_set: EvalSet) -> list[Measure]: ...

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            image = {'id': sample.get('img_id'), 'file_name': str(sample.get('img_path') or '')}
            truth = None if self.annotations else _true_boxes(sample)
            self.results.append((image, _boxes(sample['pred_instances']), truth))

    def compute_metrics(self, results: list) -> dict[str, float]:
        images, found, truth = map(list, zip(*results))
        classes = list((self.dataset_meta or {}).get('classes') or ())
        if self.annotations:
            annotations = _narrowed(self.annotations, images)
        else:
            annotations = Annotations('the samples', images, classes, _joined(truth, classes))
        predictions = Annotations('the model', images, classes, _joined(found, classes))
        eval_set = make_eval_set(annotations, predictions, self.classes, self.class_map, classes)

        measures = self.measures(eval_set)
        lines = [f'{name}: {text}' for name, text in protocol_of(measures).items()]
        if absent := np.setdiff1d(range(len(eval_set.classes)), eval_set.truth.labels).tolist():
            names = some_of(eval_set.classes[label] for label in absent)
            lines.append(f'no true box, so left out: {names}')
        print_log('; '.join(lines), 'current')
        for warning in warnings_of(measures):
            print_log(warning, 'current', logging.WARNING)
        # For loggers, `('AP', 'car')` becomes `AP_car`, and an undefined metric has no key.
        metrics = metrics_of(measures)
        return {'_'.join(key): value for key, value in metrics.items() if not np.isnan(value)}


@METRICS.register_module()
class APMetric(BoxMetric):
    """`mAP` and `AP_<class>` in percent. `interpolation` is all-point, 11-point or 101-point."""

    def __init__(
        self, *, iou: float | None = 0.5, interpolation: str = 'all-point', **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.options = APOptions(iou, interpolation)

    def measures(self, eval_set: EvalSet) -> list[Measure]:
        return [AveragePrecision(eval_set, self.options)]


@METRICS.register_module()
class CenterInBoxMetric(APMetric):
    """`center_mAP` and `center_AP_<class>`: a hit is a predicted centre inside a true box."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(iou=None, **kwargs)


@METRICS.register_module()
class CocoAPMetric(BoxMetric):
    """`coco_mAP` and `coco_AP_<class>` in percent, over IoUs from 0.5 to 0.95."""

    def measures(self, eval_set: EvalSet) -> list[Measure]:
        return [CocoAP(eval_set)]


@METRICS.register_module()
class FROCMetric(BoxMetric):
    """`sensitivity_<rate>`, `threshold_<rate>`, `F1`, `AUC` and `tuned_F1` with its threshold.

    Args:
        rates: The false positives per image at which to report.
        repeats_false: Count a repeat hit on a found lesion as a false positive.
        linear: Read the curve by linear interpolation.
        f1_threshold: The box score from which an image counts as positive for `F1`.
        per: Classify each 'image', or each 'patient' of `ann_file`.
        group_by: The field of the file's images that names the patient.
        csv_dir: A folder in which to keep the latest curves and per-lesion hits.
    """

    def __init__(
        self,
        *,
        rates: Sequence[float] = RATES,
        repeats_false: bool = False,
        linear: bool = False,
        f1_threshold: float = 0.5,
        per: str = 'image',
        group_by: str | None = None,
        csv_dir: PathLike | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.froc = FROCOptions(rates, repeats_false, linear)
        self.classification = ClassificationOptions(f1_threshold, per, group_by)
        self.csv_dir = csv_dir
        # Refuse now, not after an epoch of training, if no image names a patient.
        self.classification.cases(self.annotations.images if self.annotations else [])

    def measures(self, eval_set: EvalSet) -> list[Measure]:
        measures = [FROC(eval_set, self.froc), Classification(eval_set, self.classification)]
        if self.csv_dir:
            export_csv(self.csv_dir, measures)
        return measures


@METRICS.register_module()
class DumpCocoResults(BaseMetric):
    """Write the predictions as COCO results, which `mmsfdaca evaluate` reads.

    With `ann_file`, they get that COCO file's category ids.
    """

    default_prefix = ''

    def __init__(self, path: PathLike, ann_file: PathLike | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.path, self.ann_file = path, ann_file

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            found = sample['pred_instances']
            columns = found['bboxes'].cpu(), found['scores'].cpu(), found['labels'].cpu()
            name = sample.get('file_name') or Path(sample['img_path']).name
            self.results.append((*columns, sample['img_id'], name))

    def compute_metrics(self, results: list[tuple]) -> dict:
        classes, found = self.dataset_meta['classes'], []
        ids = category_ids(self.ann_file, classes) if self.ann_file else None
        for boxes, scores, labels, image_id, name in results:
            found += as_results(boxes, scores, labels, classes, image_id, name, ids)
        write_json(self.path, found)
        return {}


def _boxes(instances: Mapping[str, Any], ignored: bool = False) -> Boxes:
    """The finite boxes of one image; a diverged detector scores badly instead of crashing."""
    corners = get_box_tensor(instances['bboxes']).detach().cpu().double().numpy().reshape(-1, 4)
    count, scores = len(corners), instances.get('scores')
    scores = np.ones(count) if scores is None else scores.detach().cpu().double().numpy()
    labels = instances['labels'].cpu().long().numpy()
    boxes = Boxes(np.zeros(count, int), labels, corners, scores, np.full(count, ignored))
    return boxes[np.isfinite(corners).all(axis=1) & np.isfinite(scores)]


def _true_boxes(sample: dict) -> Boxes:
    if 'bboxes' not in sample.get('gt_instances', {}):
        raise InputError(
            'the samples hold no true boxes: add LoadAnnotations to the test pipeline, '
            'or give the metric an ann_file'
        )
    parts = [_boxes(sample['gt_instances'])]
    if 'bboxes' in sample.get('ignored_instances', {}):
        parts.append(_boxes(sample['ignored_instances'], ignored=True))
    return Boxes.concatenate(parts)


def _joined(per_image: list[Boxes], classes: list[str]) -> Boxes:
    images = np.repeat(np.arange(len(per_image)), [len(boxes) for boxes in per_image])
    boxes = replace(Boxes.concatenate(per_image), images=images)
    if not classes or (boxes.labels >= len(classes)).any():
        raise InputError(
            f"the dataset's metainfo names {len(classes)} classes, but labels go up to "
            f"{boxes.labels.max(initial=0)}; list all the model's classes there, in its order"
        )
    return boxes


def _narrowed(annotations: Annotations, seen: list[dict]) -> Annotations:
    """The annotations of the images that the model saw, in that order."""
    paths, warnings = [image['file_name'] for image in seen], list(annotations.warnings)
    names = [image['file_name'] for image in annotations.images]
    # A dataset made from a folder numbers its own images, so names come first.
    if all(paths) and any(names):
        positions = locate_by_name(paths, annotations, 'the dataset')
    else:
        positions = locate_by_id([image['id'] for image in seen], annotations, 'the dataset', 'id')
    if len(set(positions)) < len(seen):
        raise InputError(f'the dataset holds an image of {annotations.source} more than once')
    new_positions = np.full(len(names), -1)
    new_positions[positions] = range(len(seen))
    boxes = replace(annotations.boxes, images=new_positions[annotations.boxes.images])
    if len(seen) < len(names):
        warnings.append(f'scored only {len(seen)} of the {len(names)} annotated images')
    images = [annotations.images[position] for position in positions]
    return replace(annotations, images=images, boxes=boxes[boxes.images >= 0], warnings=warnings)
