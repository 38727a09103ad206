"""Changes of colour and texture on uint8 BGR images; nothing here moves a box."""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.registry import TRANSFORMS
from torch import Tensor
from torchvision.transforms.v2 import functional as TF

from mmsfdaca.transforms.base import SceneTransform, chance
from mmsfdaca.transforms.scene import Scene

# Probability, share of the area, and aspect ratio of each of the standard three erasures.
ERASURES = (
    (0.7, (0.05, 0.2), (0.3, 3.3)),
    (0.5, (0.02, 0.2), (0.1, 6.0)),
    (0.3, (0.02, 0.2), (0.05, 8.0)),
)


def colour_jitter(image: Tensor, strength: float, hue: float) -> Tensor:
    """Brightness, contrast and saturation within `strength` of 1, and hue, in random order."""
    adjustments = [
        (adjust, np.random.uniform(1 - strength, 1 + strength))
        for adjust in (TF.adjust_brightness, TF.adjust_contrast, TF.adjust_saturation)
    ]
    if hue:
        adjustments.append((turn_hue, np.random.uniform(-hue, hue)))
    rgb = image.flip(0)
    for index in np.random.permutation(len(adjustments)):
        adjust, amount = adjustments[index]
        rgb = adjust(rgb, amount)
    return rgb.flip(0)


def turn_hue(rgb: Tensor, turns: float) -> Tensor:
    """torchvision's `adjust_hue` to within a grey level, in under half of its operators."""
    if len(rgb) == 1:
        return rgb
    rgb = rgb.float()
    brightest, channel = rgb.max(dim=0, keepdim=True)
    chroma = brightest - rgb.amin(dim=0)
    lean = (rgb.roll(-1, 0) - rgb.roll(1, 0)).gather(0, channel)
    sixths = lean.div_(chroma.clamp(min=1)).add_(channel, alpha=2)  # red is at 0 and green at 2
    # A channel is brightest within a sixth of its own hue, and darkest beyond two.
    opposites = torch.arange(3, -3, -2, device=rgb.device).view(3, 1, 1)
    away = (sixths + opposites).add_(6 * turns).remainder_(6).sub_(3).abs_()
    return brightest.addcmul(chroma, away.sub_(1).clamp_(0, 1), value=-1).round_().byte()


def grey(image: Tensor) -> Tensor:
    return TF.rgb_to_grayscale(image.flip(0), num_output_channels=len(image))


def mean_blur(image: Tensor) -> Tensor:
    blurred = F.avg_pool2d(image.float(), 3, stride=1, padding=1, count_include_pad=False)
    return blurred.round_().byte()


def gaussian_blur(image: Tensor, sigma: float) -> Tensor:
    radius = min(math.ceil(3 * sigma), min(image.shape[1:]) - 1)
    for size in ([2 * radius + 1, 1], [1, 2 * radius + 1]):  # two thin kernels cost far less
        image = TF.gaussian_blur(image, size, [sigma, sigma])
    return image


def pixelate(image: Tensor, factor: float) -> Tensor:
    """Shrink and enlarge back, by nearest neighbour."""
    size, nearest = image.shape[1:], 'nearest-exact'  # plain 'nearest' would shift the picture
    smaller = [max(1, round(side * factor)) for side in size]
    return F.interpolate(F.interpolate(image[None], smaller, mode=nearest), size, mode=nearest)[0]


def gain_and_offset(image: Tensor, gain: float, offset: float) -> Tensor:
    return (image * gain + offset * 255).clamp_(0, 255).round_().byte()


def erase(image: Tensor, area: tuple[float, float], aspect: tuple[float, float]) -> Tensor:
    """Fill a random rectangle with noise."""
    channels, height, width = image.shape
    pixels = np.random.uniform(*area) * height * width
    ratio = math.exp(np.random.uniform(math.log(aspect[0]), math.log(aspect[1])))
    rows = min(height, round(math.sqrt(pixels * ratio)))
    columns = min(width, round(math.sqrt(pixels / ratio)))
    top, left = np.random.randint(height - rows + 1), np.random.randint(width - columns + 1)
    noise = torch.from_numpy(np.random.randint(256, size=(channels, rows, columns), dtype=np.uint8))
    return TF.erase(image, top, left, rows, columns, noise.to(image.device, non_blocking=True))


@TRANSFORMS.register_module()
@dataclass(eq=False)
class StrongAugment(SceneTransform):
    """The standard strong view of teacher-student detectors: colour, grey, blur and erasing."""

    colour: float = 0.4  # how far brightness, contrast and saturation stray from 1 (4 times in 5)
    hue: float = 0.1  # how far the hue turns with them, in turns
    grey_prob: float = 0.2  # how often the image loses its colour
    max_sigma: float = 2.0  # the widest Gaussian blur, in pixels (every other time)
    erasing: bool = True  # whether up to three rectangles are filled with noise
    prob: float = 1.0

    moves_pixels = False

    def apply(self, scene: Scene) -> Scene:
        image = scene.image
        if chance(0.8):
            image = colour_jitter(image, self.colour, self.hue)
        if chance(self.grey_prob):
            image = grey(image)
        if self.max_sigma and chance(0.5):
            image = gaussian_blur(image, np.random.uniform(0.1, self.max_sigma))
        for prob, area, aspect in ERASURES:
            if self.erasing and chance(prob):
                image = erase(image, area, aspect)
        return Scene(image, scene.instances)
