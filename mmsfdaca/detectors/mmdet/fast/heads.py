"""Faster R-CNN's heads: the detector's own layers, with the bookkeeping of boxes on the host.

That also spares a GPU its waits: a step of SF-DACA makes 12, against 177 with stock calls.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.models import TwoStageDetector
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import nms

from mmsfdaca.detectors.mmdet.fast.coding import centred, decode, encode, regression_loss
from mmsfdaca.detectors.mmdet.fast.linear import quick_linears
from mmsfdaca.detectors.mmdet.fast.pooling import pool
from mmsfdaca.detectors.mmdet.fast.rpn import QuickRPN
from mmsfdaca.detectors.mmdet.fast.sampling import objects_of, sample
from mmsfdaca.detectors.precision import computing_in
from mmsfdaca.detectors.transfer import download, upload


@dataclass(eq=False)
class QuickHeads:
    """Stands in for `StockHeads` on a detector that `is_recognised`, and gives its results."""

    detector: TwoStageDetector
    features: Sequence[Tensor]
    metas: list[dict]
    dtype: torch.dtype

    def __post_init__(self) -> None:
        self.roi_head, self.head = self.detector.roi_head, self.detector.roi_head.bbox_head
        self.device = self.features[0].device
        self.rpn = QuickRPN(self.detector.rpn_head, self.features, self.metas, self.dtype)

    def proposals(self) -> list[Tensor]:
        return [upload(boxes, self.device) for boxes in self._test_proposals()]

    def detect(self) -> InstanceList:
        proposals = self._test_proposals()
        logits, deltas = self._classify(dict(enumerate(proposals)))
        with torch.no_grad():
            outputs = download(torch.cat([logits.softmax(dim=1), deltas], dim=1))
        per_image = np.split(outputs, np.cumsum([len(boxes) for boxes in proposals])[:-1])
        return list(map(self._detections, proposals, per_image, self.metas))

    def classify(self, boxes: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        return self._classify({image: download(own.detach()) for image, own in enumerate(boxes)})

    def loss(self, labels: dict[int, InstanceData]) -> dict:
        losses = self.rpn.loss(labels)
        boxes, classes, targets = zip(*map(self._sample, labels, labels.values()))
        logits, deltas = self._classify(dict(zip(labels, boxes)))
        head, wanted, divisor = self.head, np.concatenate(classes), max(len(logits), 1)
        entropy = F.cross_entropy(logits, upload(wanted, self.device), reduction='sum')
        rows = np.flatnonzero(wanted < head.num_classes)
        rows = self._delta_rows(rows, wanted[rows])
        return losses | dict(
            loss_cls=entropy * (head.loss_cls.loss_weight / divisor),
            loss_bbox=regression_loss(
                head.loss_bbox, deltas.view(-1, 4), rows, np.concatenate(targets), divisor
            ),
        )

    def rpn_loss(self, labels: dict[int, InstanceData]) -> dict:
        return self.rpn.loss(labels)

    def _test_proposals(self) -> list[np.ndarray]:
        config = self.detector.rpn_head.test_cfg
        return [self.rpn.proposals(image, config) for image in range(len(self.metas))]

    def _classify(self, boxes: dict[int, np.ndarray]) -> tuple[Tensor, Tensor]:
        rois = np.vstack([np.insert(own, 0, image, axis=1) for image, own in boxes.items()])
        pooled = pool(self.roi_head.bbox_roi_extractor, self.features, rois.astype(np.float32))
        with computing_in(self.dtype, self.device), quick_linears(self.head, pooled):
            logits, deltas = self.head(pooled)
        return logits.float(), deltas.float()

    def _sample(
        self, image: int, labels: InstanceData
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The boxes to train on, positives first, their classes, and the positives' deltas."""
        config = self.detector.train_cfg.get('rpn_proposal', self.detector.test_cfg.rpn)
        boxes, sampler = self.rpn.proposals(image, config), self.roi_head.bbox_sampler
        positives, matches, negatives = sample(self.roi_head.bbox_assigner, sampler, boxes, labels)
        objects, classes = objects_of(labels)
        if sampler.add_gt_as_proposals:
            boxes = np.vstack([objects, boxes])
        return (
            boxes[np.concatenate([positives, negatives])],
            np.append(classes[matches], np.full(len(negatives), self.head.num_classes)),
            encode(self.head.bbox_coder, boxes[positives], objects[matches]),
        )

    def _detections(self, proposals: np.ndarray, outputs: np.ndarray, meta: dict) -> InstanceData:
        config, count, shape = self.roi_head.test_cfg, self.head.num_classes, meta['img_shape']
        rows, classes = np.nonzero(outputs[:, :count] > config['score_thr'])
        scores = outputs[rows, classes]
        deltas = outputs[:, count + 1 :].reshape(-1, 4)[self._delta_rows(rows, classes)]
        priors = torch.from_numpy(centred(proposals[rows]))
        boxes = decode(self.head.bbox_coder, priors, torch.from_numpy(deltas), shape).numpy()
        apart = boxes + np.float32(classes[:, None] * (max(shape) + 1))  # classes never overlap
        kept = nms(*map(torch.from_numpy, (apart, scores)), config['nms']['iou_threshold']).numpy()
        kept = kept[: config['max_per_img']] if config['max_per_img'] > 0 else kept
        fields = dict(bboxes=boxes, scores=scores, labels=classes)
        return InstanceData(**{name: torch.from_numpy(own[kept]) for name, own in fields.items()})

    def _delta_rows(self, rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return rows if self.head.reg_class_agnostic else rows * self.head.num_classes + classes
