"""LODS's style enhancement: a small network that gives an image more of the target's style."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmsfdaca.detectors import Detector

STYLE_WEIGHT = 50


def moments(features: Tensor) -> Tensor:
    """(2, N, C): each channel's mean and standard deviation."""
    variance, mean = torch.var_mean(features, dim=(2, 3), correction=0)
    return torch.stack([mean, (variance + 1e-5).sqrt()])


def moment_loss(restyled: Tensor, style: Tensor, content: Tensor) -> Tensor:
    """Of three `moments`: the result should have the style's, and a little the content's."""
    errors = STYLE_WEIGHT * (restyled - style).square() + (restyled - content).square()
    return errors.mean(dim=(1, 2)).sum()


class StyleNet(nn.Module):
    """Encodes with the source detector's first layers, moves the channels' moments, and decodes.

    Images are float (N, 3, H, W), from 0 to 255, as loaded.
    """

    style: Tensor

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.normalise, self.encoder = copy.deepcopy(detector.encoder())
        convs = [layer for layer in self.encoder.modules() if isinstance(layer, nn.Conv2d)]
        width = convs[-1].out_channels
        self.decoder = _decoder(width)
        self.mixers = nn.ModuleList(  # one for the means and one for the deviations
            nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, width))
            for _ in range(2)
        )
        self.register_buffer('style', torch.zeros(2, 1, width))
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> 'StyleNet':
        return super().train(False)  # the encoder keeps the source's BatchNorm statistics

    def start_from(self, detector: Detector, style_image: Tensor) -> None:
        self.encoder.load_state_dict(detector.encoder()[1].state_dict())
        self.style.copy_(moments(self.encode(style_image[None])[-1]))

    def encode(self, images: Tensor) -> list[Tensor]:
        levels = [self.normalise(images)]
        for stage in self.encoder:
            levels.append(stage(levels[-1]))
        return levels[1:]

    def decode(self, features: Tensor, like: Tensor) -> Tensor:
        images = 255 * (self.decoder(features) + 0.5)
        return F.pad(
            images, (0, like.shape[3] - images.shape[3], 0, like.shape[2] - images.shape[2])
        )

    def restyle(self, content: Tensor) -> Tensor:
        own = moments(content)
        joined = torch.cat([self.style.expand_as(own), own], dim=2)
        mean, deviation = (mix(pair)[..., None, None] for mix, pair in zip(self.mixers, joined))
        return F.instance_norm(content) * deviation + mean

    def forward(self, images: Tensor, strength: float) -> Tensor:
        content = self.encode(images)[-1]
        mixed = content.lerp(self.restyle(content), strength)
        # Adding only the change cancels the errors of a decoder that was trained briefly.
        change = self.decode(mixed, images) - self.decode(content, images)
        return (images + change).clamp(0, 255)

    def decoder_loss(self, images: Tensor) -> Tensor:
        levels = self.encode(images)
        rebuilt = self.decode(levels[-1], images)
        return sum(
            map(F.mse_loss, self.encode(rebuilt), levels), F.mse_loss(rebuilt, images) / 255**2
        )

    def mixer_loss(self, images: Tensor) -> Tensor:
        content = self.encode(images)[-1]
        restyled = self.encode(self.decode(self.restyle(content), images))[-1]
        return moment_loss(moments(restyled), self.style, moments(content))


def _decoder(width: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for _ in range(3):
        layers += [_conv(width, width // 2), nn.ReLU(), nn.Upsample(scale_factor=2)]
        width //= 2
    return nn.Sequential(*layers, _conv(width, 3))


def _conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode='replicate')
