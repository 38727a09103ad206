"""`SingleRoIExtractor` for boxes that lie on the host."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from mmcv.ops import RoIAlign
from mmdet.models import SingleRoIExtractor
from torch import Tensor

from mmsfdaca.detectors.transfer import upload


def pool(extractor: SingleRoIExtractor, features: Sequence[Tensor], rois: np.ndarray) -> Tensor:
    """The features of each row of `rois`: an image's index, then corners."""
    layers, features = extractor.roi_layers, features[: extractor.num_inputs]
    sides = np.sqrt(np.nan_to_num((rois[:, 3:] - rois[:, 1:3]).prod(axis=1)).clip(min=0))
    levels = np.log2(sides / extractor.finest_scale + 1e-6).clip(0, len(layers) - 1).astype(int)
    if features[0].is_cpu and layers[0].aligned and layers[0].sampling_ratio > 0:
        return _as_weighted_sums(layers, features, rois, levels)
    device = features[0].device
    # A level with no box is called too, so that its layers get a gradient on every rank.
    parts = [
        layer(level, upload(rois[levels == index], device))
        for index, (layer, level) in enumerate(zip(layers, features))
    ]
    if len(parts) == 1:
        return parts[0]
    places = levels.argsort(kind='stable').argsort()
    return torch.cat(parts).index_select(0, upload(places, device))


def _as_weighted_sums(
    layers: Sequence[RoIAlign], features: Sequence[Tensor], rois: np.ndarray, levels: np.ndarray
) -> Tensor:
    """Each bin as a sum of whole feature vectors; the CPU kernel takes one channel at a time."""
    batch, channels = features[0].shape[:2]
    sizes = np.array([level.shape[2:] for level in features])
    starts = batch * (sizes.prod(axis=1).cumsum() - sizes.prod(axis=1))
    heights, widths = sizes[levels].T
    scales = np.array([layer.spatial_scale for layer in layers])[levels, None]
    x1, y1, x2, y2 = (np.nan_to_num(rois[:, 1:]) * scales - 0.5).T
    bins, ratio = layers[0].output_size, layers[0].sampling_ratio
    ys, y_weights = _taps(y1, y2, heights, bins[0], ratio)
    xs, x_weights = _taps(x1, x2, widths, bins[1], ratio)
    firsts = starts[levels] + rois[:, 0].astype(int) * heights * widths
    ys = firsts[:, None, None] + ys * widths[:, None, None]
    cells = ys[:, :, None, :, None] + xs[:, None, :, None, :]  # box, row, column, and two taps
    weights = y_weights[:, :, None, :, None] * x_weights[:, None, :, None, :]
    vectors = torch.cat([level.permute(0, 2, 3, 1).reshape(-1, channels) for level in features])
    cells, weights = (torch.from_numpy(a.reshape(-1, 4 * ratio**2)) for a in (cells, weights))
    sums = F.embedding_bag(cells, vectors, mode='sum', per_sample_weights=weights)
    return sums.view(len(rois), *bins, channels).permute(0, 3, 1, 2)


def _taps(
    start: np.ndarray, end: np.ndarray, size: np.ndarray, bins: int, ratio: int
) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis, the cells that each bin reads and their weights: (boxes, bins, 2 * ratio)."""
    start, end, size = start[:, None], end[:, None], size[:, None]
    points = start + (end - start) * (np.arange(bins * ratio) + 0.5) / (bins * ratio)
    share = ((points >= -1) & (points <= size)) / ratio
    fractions, below = np.modf(points.clip(0, size - 1))
    cells = np.stack([below, np.minimum(below + 1, size - 1)], axis=-1).astype(int)
    weights = np.stack([(1 - fractions) * share, fractions * share], axis=-1).astype(np.float32)
    return cells.reshape(-1, bins, 2 * ratio), weights.reshape(-1, bins, 2 * ratio)
