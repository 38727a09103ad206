"""torchvision's FCOS behind the boundary: what a framework needs to train, with no MMDetection."""

import torch
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import nn
from torchvision.models.detection import FCOS
from torchvision.models.detection.anchor_utils import AnchorGenerator

from mmsfdaca.detectors import Detector, Pass
from mmsfdaca.detectors.modes import evaluating


@MODELS.register_module(force=True)
class TorchvisionFCOS(Detector):
    def __init__(self):
        trunk = nn.Sequential(nn.Conv2d(3, 32, 8, stride=8), nn.BatchNorm2d(32), nn.ReLU())
        trunk.out_channels = 32
        options = dict(min_size=64, max_size=96, score_thresh=0, detections_per_img=10)
        anchors = AnchorGenerator(((8,),), ((1.0,),))
        super().__init__(FCOS(trunk, 2, anchor_generator=anchors, **options))
        nn.init.ones_(self.network.head.regression_head.bbox_reg.bias)  # boxes with an area

    def run(self, view, learns=False, dtype=torch.float32):
        return _Pass(self, view, learns, dtype)

    def backbone_parameters(self):
        return list(self.network.backbone.parameters())


class _Pass(Pass):
    def run_layers(self):
        self.detector.network.backbone(self.detector.network.transform(self._rgb())[0].tensors)

    @torch.no_grad()
    def _detect(self):
        with evaluating(self.detector):
            found = self.detector.network(self._rgb())
        return [InstanceData(bboxes=own.pop('boxes'), **own).cpu() for own in found]

    def _loss(self, labels):
        images, objects = self._rgb(), [own[~own.ignored] for own in labels.values()]
        targets = [dict(boxes=own.bboxes, labels=own.labels) for own in objects]
        losses = self.detector.network([images[index] for index in labels], targets)
        return {f'loss_{name}': value for name, value in losses.items()}

    def _rgb(self):
        return [image.flip(0) / 255 for image in self.view.images]
