"""`RPNHead`'s proposals and loss, from one run of its layers."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.models import RPNHead
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import nms

from mmsfdaca.detectors.mmdet.fast.anchors import anchors_for, first_of_each_level, inside_image
from mmsfdaca.detectors.mmdet.fast.coding import decode, encode, regression_loss
from mmsfdaca.detectors.mmdet.fast.sampling import objects_of, sample
from mmsfdaca.detectors.precision import computing_in
from mmsfdaca.detectors.transfer import download, upload

IS_OBJECT = np.array([1, 0], np.float32)  # for a positive, and for a negative


class QuickRPN:
    """A stock head on one batch of features."""

    def __init__(
        self, head: RPNHead, features: Sequence[Tensor], metas: list[dict], dtype: torch.dtype
    ) -> None:
        self.head = head
        self.metas = metas
        self.device = features[0].device
        sizes = tuple(level.shape[2:] for level in features)
        self.anchors = anchors_for(head.prior_generator, sizes, self.device)
        with computing_in(dtype, self.device):
            logits, deltas = head(features)
        self.logits = _by_anchor(logits)  # (images, anchors)
        self.deltas = _by_anchor(deltas).view(-1, 4)  # the images' rows end to end
        self._survivors: dict[tuple, tuple[int, np.ndarray]] = {}

    def proposals(self, image: int, config: Mapping) -> np.ndarray:
        """An image's boxes, best first.

        No box is suppressed by a worse one, so the survivors among training's many candidates
        include those among testing's few, and one suppression serves both.
        """
        per_level = config['nms_pre'] if config.get('nms_pre', 0) > 0 else max(self.anchors.counts)
        key = (image, config['nms']['iou_threshold'], config.get('min_bbox_size', -1))
        if key not in self._survivors or self._survivors[key][0] < per_level:
            self._survivors[key] = per_level, self._suppress(*key, per_level)
        table = self._survivors[key][1]
        return table[table[:, 4] < per_level, :4][: config['max_per_img']]

    def loss(self, labels: dict[int, InstanceData]) -> dict[str, Tensor]:
        """The stock losses, worked out on the sampled anchors alone."""
        parts = [self._targets(image, own) for image, own in labels.items()]
        divisor = sum(max(len(pos), 1) + max(len(neg), 1) for pos, neg, _ in parts)
        positives, negatives, targets = map(np.concatenate, zip(*parts))
        logits = self.logits.take(upload(np.concatenate([positives, negatives]), self.device))
        objects = upload(np.repeat(IS_OBJECT, [len(positives), len(negatives)]), self.device)
        entropy = F.binary_cross_entropy_with_logits(logits, objects, reduction='sum')
        regression = regression_loss(self.head.loss_bbox, self.deltas, positives, targets, divisor)
        return dict(
            loss_rpn_cls=entropy * (self.head.loss_cls.loss_weight / divisor),
            loss_rpn_bbox=regression,
        )

    def _targets(
        self, image: int, labels: InstanceData
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        head, meta = self.head, self.metas[image]
        border = head.train_cfg['allowed_border']
        rows, corners = inside_image(self.anchors, meta['img_shape'], meta['pad_shape'], border)
        positives, matches, negatives = sample(head.assigner, head.sampler, corners, labels)
        targets = encode(head.bbox_coder, corners[positives], objects_of(labels)[0][matches])
        first = image * len(self.anchors.corners)
        return first + rows[positives], first + rows[negatives], targets

    @torch.no_grad()
    def _suppress(self, image: int, iou: float, smallest: float, per_level: int) -> np.ndarray:
        """The survivors' corners, and their ranks in their levels."""
        shape, scores = self.metas[image]['img_shape'], self.logits[image].sigmoid()
        # One sort for all levels: by level, then by falling score, whose bits rank as it does.
        order = (self.anchors.level_keys - scores.view(torch.int32)).argsort(stable=True)
        best, levels, ranks = first_of_each_level(self.anchors, per_level)
        rows = order[best]
        deltas = self.deltas[rows + image * len(scores) if image else rows]
        boxes = decode(self.head.bbox_coder, self.anchors.centred[rows], deltas, shape)
        if smallest > 0:  # an empty box suppresses nothing, so it can be dropped later, on the host
            boxes *= (boxes[:, 2:] - boxes[:, :2] > smallest).all(dim=1, keepdim=True)
        survivors = nms(boxes.add(levels, alpha=max(shape) + 1), scores[rows], iou)
        kept = download(torch.cat([boxes, ranks], dim=1)[survivors])
        return kept[(kept[:, 2:4] - kept[:, :2] > smallest).all(axis=1)]


def _by_anchor(levels: Sequence[Tensor]) -> Tensor:
    rows = [level.permute(0, 2, 3, 1).flatten(1) for level in levels]
    return (torch.cat(rows, dim=1) if len(rows) > 1 else rows[0]).float()
