"""Ways to undo a haze, a cast, a wrong exposure or a reversed polarity, on uint8 images."""

from collections.abc import Callable
from functools import partial

import torch.nn.functional as F
from torch import Tensor
from torchvision.transforms.v2 import functional as TF

CONTRAST = 40  # the spread of grey levels that `even_out` aims for
MAX_GAIN = 3


def even_out(image: Tensor) -> Tensor:
    """Level the brightness and raise the contrast, region by region."""
    pixels = image[None].float()
    detail = pixels - _local_mean(pixels)
    spread = _local_mean(detail.square().mean(dim=1, keepdim=True)).sqrt()
    gain = (CONTRAST / (spread + 1)).clamp(1, MAX_GAIN)
    return (pixels.mean(dim=(2, 3), keepdim=True) + detail * gain)[0].clamp_(0, 255).byte()


def _local_mean(pixels: Tensor) -> Tensor:
    coarse = F.avg_pool2d(F.adaptive_avg_pool2d(pixels, 12), 5, 1, 2, count_include_pad=False)
    return F.interpolate(coarse, pixels.shape[2:], mode='bilinear')


TONES: dict[str, Callable[[Tensor], Tensor]] = {
    'plain': lambda image: image,
    'evened': even_out,
    'stretched': TF.autocontrast,
    'darkened': partial(TF.adjust_gamma, gamma=1.5),
    'brightened': partial(TF.adjust_gamma, gamma=1 / 1.5),
    'inverted': TF.invert,
}
