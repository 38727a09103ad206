"""COCO annotation and result files, as people save them. Nothing here needs torch."""

from mmsfdaca.coco.annotations import Annotations, category_ids, read_annotations
from mmsfdaca.coco.boxes import Boxes
from mmsfdaca.coco.results import as_results, read_results

__all__ = ['Annotations', 'Boxes', 'as_results', 'category_ids', 'read_annotations', 'read_results']
