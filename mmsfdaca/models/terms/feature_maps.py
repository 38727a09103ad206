"""The maps that papers on VGG16 align, and what stands for them in a detector with a neck."""

from mmdet.models import BaseDetector
from torch import Tensor, nn

from mmsfdaca.models.passes import Pass
from mmsfdaca.models.vgg import VGG16


def last_map(network: Pass) -> Tensor:
    """The coarsest map that the RoI head pools from."""
    return network.features[network.detector.roi_head.bbox_roi_extractor.num_inputs - 1]


def map_channels(detector: BaseDetector) -> int:
    return detector.roi_head.bbox_roi_extractor.out_channels


def early_map(network: Pass) -> Tensor:
    """VGG16's third block, or another trunk's finest map. Ask before the trunk has run."""
    if not isinstance(backbone := network.detector.backbone, VGG16):
        return network.features[0]
    pools = [layer for layer in backbone.features if isinstance(layer, nn.MaxPool2d)]
    seen: list[Tensor] = []
    with pools[2].register_forward_pre_hook(lambda _, inputs: seen.extend(inputs)):
        _ = network.features
    return seen[0].float()


def early_channels(detector: BaseDetector) -> int:
    if not isinstance(detector.backbone, VGG16):
        return map_channels(detector)
    return 4 * detector.backbone.features[0].out_channels
