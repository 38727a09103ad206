"""`DeltaXYWHBBoxCoder` and its losses, without their waits for the device."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.models import L1Loss, SmoothL1Loss
from mmdet.models.task_modules import DeltaXYWHBBoxCoder
from torch import Tensor

from mmsfdaca.detectors.transfer import constant, upload

LARGEST_LOG_RATIO = math.log(1000 / 16)


def centred(boxes: np.ndarray) -> np.ndarray:
    """From corners to centre, width and height."""
    return np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])


def encode(coder: DeltaXYWHBBoxCoder, priors: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    priors, boxes = centred(priors), centred(boxes)
    shifts, ratios = (boxes[:, :2] - priors[:, :2]) / priors[:, 2:], boxes[:, 2:] / priors[:, 2:]
    return ((np.hstack([shifts, np.log(ratios)]) - coder.means) / coder.stds).astype(np.float32)


def decode(coder: DeltaXYWHBBoxCoder, priors: Tensor, deltas: Tensor, shape: tuple) -> Tensor:
    """Corners inside an image of `shape`, from `centred` priors."""
    device, (height, width) = deltas.device, shape
    means, stds = constant(tuple(coder.means), device), constant(tuple(coder.stds), device)
    shifts, log_ratios = means.addcmul(deltas, stds).chunk(2, dim=1)
    centres, sizes = priors.chunk(2, dim=1)
    centres = centres.addcmul(sizes, shifts)
    sizes = sizes * log_ratios.clamp(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO).exp_()
    boxes = torch.cat([centres.sub(sizes, alpha=0.5), centres.add(sizes, alpha=0.5)], dim=1)
    return boxes.clamp_(constant((0,), device), constant((width, height) * 2, device))


def regression_loss(
    loss: L1Loss | SmoothL1Loss, deltas: Tensor, rows: np.ndarray, targets: np.ndarray, divisor: int
) -> Tensor:
    """The loss on some rows of `deltas`."""
    chosen = deltas.index_select(0, upload(rows, deltas.device))
    beta = getattr(loss, 'beta', 0.0)
    total = F.smooth_l1_loss(chosen, upload(targets, deltas.device), reduction='sum', beta=beta)
    return total * (loss.loss_weight / divisor)
