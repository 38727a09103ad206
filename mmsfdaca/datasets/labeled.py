"""Images with boxes from a COCO file, its classes matched to the model's by name."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.datasets import BaseDetDataset
from mmdet.datasets.transforms import LoadAnnotations
from mmdet.registry import DATASETS, TRANSFORMS
from mmengine.logging import print_log

from mmsfdaca.coco import Annotations, read_annotations
from mmsfdaca.coco.names import classes_in_common, locate_classes, rename_classes
from mmsfdaca.coco.paths import image_paths
from mmsfdaca.datasets.listing import ListedImage, check_images
from mmsfdaca.errors import InputError, some_of
from mmsfdaca.files import PathLike


@DATASETS.register_module()
class LabeledDataset(BaseDetDataset):
    """A COCO file whose labels are positions in `metainfo['classes']`, whatever its own ids.

    Boxes of other classes are dropped; with no `classes` the file's are used. Images with no box
    are kept. The other arguments are those of any MMDetection dataset.

    Args:
        ann_file: The COCO file, relative to `data_root` if there is one.
        image_root: Where its file names start from, also relative to `data_root`. The default is
            the stock `data_prefix['img']` if given, and otherwise the COCO file's own folder.
        class_map: New names for classes of the file, such as `{'van': 'car'}`.
    """

    def __init__(
        self,
        ann_file: PathLike,
        *,
        data_root: PathLike | None = None,
        image_root: PathLike | None = None,
        class_map: Mapping[str, str] | None = None,
        **kwargs: Any,
    ) -> None:
        image_root = image_root or kwargs.get('data_prefix', {}).get('img')
        self.image_root = Path(data_root or '', image_root) if image_root else None
        self.class_map = class_map or {}
        super().__init__(os.fspath(ann_file), data_root=os.fspath(data_root or ''), **kwargs)

    def load_data_list(self) -> list[dict]:
        annotations = read_annotations(self.ann_file)
        for warning in annotations.warnings:
            print_log(warning, 'current', logging.WARNING)
        infos = self._image_infos(annotations)
        boxes = annotations.boxes.relabelled(self._model_labels(annotations))
        columns = boxes.images, boxes.labels, boxes.corners, boxes.scores, boxes.ignored
        for image, label, corners, score, ignored in zip(*(column.tolist() for column in columns)):
            instance = {'bbox': corners, 'bbox_label': label, 'ignore_flag': int(ignored)}
            if not np.isnan(score):
                instance['score'] = score
            infos[image]['instances'].append(instance)
        return infos

    def filter_data(self) -> list[dict]:
        rules = {} if self.test_mode else self.filter_cfg or {}
        return [
            info
            for info in self.data_list
            if (info['instances'] or not rules.get('filter_empty_gt'))
            and min(info['width'], info['height']) >= rules.get('min_size', 0)
        ]

    def _model_labels(self, annotations: Annotations) -> np.ndarray:
        names = rename_classes(annotations.classes, self.class_map)
        if not self._metainfo.get('classes'):
            self._metainfo['classes'] = tuple(dict.fromkeys(names))
        classes = self._metainfo['classes']
        if isinstance(classes, str):  # ('car') where ('car',) was meant
            classes = self._metainfo['classes'] = (classes,)
        classes_in_common(classes, names, annotations.source)
        return locate_classes(names, classes)

    def _image_infos(self, annotations: Annotations) -> list[dict]:
        ids, names = ([image[key] for image in annotations.images] for key in ('id', 'file_name'))
        paths = image_paths(Path(self.ann_file), names, self.image_root)
        infos, faults, _ = check_images(map(ListedImage, ids, names, paths))
        # Going on without them would score, or train on, another set than the one named.
        if faults:
            raise InputError(
                f'{len(faults)} of {len(annotations.images)} images in {annotations.source} are '
                f'unreadable: {some_of(faults.values(), limit=3)}'
            )
        return [dict(info, instances=[]) for info in infos]


@TRANSFORMS.register_module()
class LoadScoredAnnotations(LoadAnnotations):
    """`LoadAnnotations` that also loads `gt_scores`. A box with no score counts 1."""

    def transform(self, results: dict) -> dict:
        scores = [instance.get('score', 1) for instance in results.get('instances', [])]
        results['gt_scores'] = np.array(scores, dtype=np.float32)
        return super().transform(results)
