"""The maps that papers on VGG16 align, and what stands for them in a detector with a neck."""

from torch import Tensor

from mmsfdaca.detectors import Pass


def last_map(network: Pass) -> Tensor:
    """The coarsest map that the RoI head pools from."""
    return network.features[network.detector.box_head().levels - 1]


def early_map(network: Pass) -> Tensor:
    """VGG16's third block, or another trunk's finest map. Ask before the trunk has run."""
    return network.early_features()
