"""Bringing pixels of more than 8 bits down to the 8 that a detector takes."""

import numpy as np

Window = tuple[float, float]
"""The values that become black and white."""

_STRAY_SHARE = 1e-4


def to_8_bits(pixels: np.ndarray, window: Window | None = None) -> np.ndarray:
    """Spread `window`, or else the image's own range, over 0-255."""
    if window is None and _is_widened_8_bit(pixels):
        return (pixels >> 8).astype(np.uint8)
    return stretch(pixels, window or own_range(pixels))


def stretch(values: np.ndarray, window: Window) -> np.ndarray:
    low, high = (float(end) for end in window)
    scaled = (values.astype(np.float32) - low) * (255 / (high - low or 1))
    return np.nan_to_num(scaled, copy=False).clip(0, 255).round().astype(np.uint8)


def own_range(pixels: np.ndarray) -> Window:
    """The darkest and brightest values, less any strays that would flatten all the rest."""
    if pixels.dtype.kind == 'f':
        pixels = pixels[np.isfinite(pixels)]
    if not pixels.size:
        return 0, 1
    low, high = float(pixels.min()), float(pixels.max())
    inner_low = float(np.quantile(pixels, _STRAY_SHARE, method='higher'))
    inner_high = float(np.quantile(pixels, 1 - _STRAY_SHARE, method='lower'))
    has_strays = 0 < inner_high - inner_low < (high - low) / 4
    return (inner_low, inner_high) if has_strays else (low, high)


def _is_widened_8_bit(pixels: np.ndarray) -> bool:
    """Editors save an 8-bit picture in 16 bits by multiplying it by 257 or 256."""
    return pixels.dtype == np.uint16 and not ((pixels % 257).any() and (pixels % 256).any())
