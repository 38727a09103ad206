"""COCO annotation and result files, as people save them. Nothing here needs torch."""

from mmsfdaca.coco.annotations import Annotations, read_annotations
from mmsfdaca.coco.boxes import Boxes
from mmsfdaca.coco.results import Predictions, as_results, read_results

__all__ = ['Annotations', 'Boxes', 'Predictions', 'as_results', 'read_annotations', 'read_results']
