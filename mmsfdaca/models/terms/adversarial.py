"""Discriminators that learn to tell two sets apart while the features learn to defeat them."""

from torch import Tensor, nn


class GradientReversal(nn.Module):
    """The identity, whose gradient is multiplied by `-strength`."""

    def __init__(self, strength: float = 1.0) -> None:
        super().__init__()
        self.strength = strength

    def forward(self, features: Tensor) -> Tensor:
        constant = features.detach()
        return constant - self.strength * (features - constant)


def discriminator(*layers: nn.Module, strength: float = 1.0) -> nn.Sequential:
    return nn.Sequential(GradientReversal(strength), *layers)
