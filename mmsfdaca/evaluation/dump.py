"""A metric that scores nothing and keeps the predictions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmdet.registry import METRICS
from mmengine.evaluator import BaseMetric

from mmsfdaca.coco import as_results, category_ids
from mmsfdaca.files import PathLike, write_json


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
            file_name = sample.get('file_name') or Path(sample['img_path']).name
            names = self.dataset_meta['classes'], sample['img_id'], file_name
            self.results.append(as_results(*columns, *names))

    def compute_metrics(self, results: list[list[dict]]) -> dict:
        boxes = [result for image in results for result in image]
        if self.ann_file:
            ids = category_ids(self.ann_file, self.dataset_meta['classes'])
            boxes = [box | {'category_id': ids[box['category_id'] - 1]} for box in boxes]
        write_json(self.path, boxes)
        return {}
