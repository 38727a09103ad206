"""The mmcv ops that common detectors call, with mmcv's signatures, on torchvision."""

import sys
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision import ops

Size = int | tuple[int, int]


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    if offset:
        boxes = boxes + boxes.new_tensor([0, 0, offset, offset])
    return ops.nms(boxes.float(), scores.float(), iou_threshold)


def softnms(
    boxes: Tensor,
    scores: Tensor,
    dets: Tensor,
    iou_threshold: float,
    sigma: float,
    min_score: float,
    method: int,
    offset: int,
) -> Tensor:
    """Fills `dets` with the kept boxes and scores. `method` counts naive, linear and gaussian."""
    grown = boxes + boxes.new_tensor([0, 0, offset, offset])
    left, scores, kept = torch.arange(len(boxes)), scores.clone(), list[int]()
    while len(left):
        best = int(left[scores[left].argmax()])
        kept.append(best)
        left = left[left != best]
        iou = ops.box_iou(grown[best, None], grown[left])[0].nan_to_num()
        overlaps = iou >= iou_threshold
        scores[left] *= (~overlaps, 1 - iou * overlaps, torch.exp(-(iou**2) / sigma))[method]
        left = left[scores[left] >= min_score]
    dets[: len(kept)] = torch.column_stack([boxes, scores])[kept]
    return torch.tensor(kept, dtype=torch.long)


def roi_align(
    input: Tensor,
    rois: Tensor,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    pool_mode: str = 'avg',
    aligned: bool = True,
) -> Tensor:
    if pool_mode != 'avg':
        raise NotImplementedError(f'RoIAlign with {pool_mode} pooling needs a compiled mmcv')
    return ops.roi_align(input, rois.to(input), output_size, spatial_scale, sampling_ratio, aligned)


def roi_pool(input: Tensor, rois: Tensor, output_size: Size, spatial_scale: float = 1.0) -> Tensor:
    return ops.roi_pool(input, rois.to(input), output_size, spatial_scale)


def sigmoid_focal_loss(
    input: Tensor,
    target: Tensor,
    gamma: float = 2.0,
    alpha: float = 0.25,
    weight: Tensor | None = None,
    reduction: str = 'mean',
) -> Tensor:
    """`target` holds class indices, with the number of classes for background."""
    classes = input.shape[1]
    one_hot = F.one_hot(target, classes + 1)[:, :classes].to(input)
    loss = ops.sigmoid_focal_loss(input, one_hot, alpha, gamma)
    if weight is not None:
        loss = loss * weight[target, None]
    if reduction == 'none':
        return loss
    return loss.sum() / (len(input) if reduction == 'mean' else 1)


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    *inferred_from_shapes: Any,
) -> Tensor:
    return ops.deform_conv2d(input, offset, weight, None, stride, padding, dilation)


def modulated_deform_conv2d(
    input: Tensor,
    offset: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    *inferred_from_shapes: Any,
) -> Tensor:
    # DyHead passes maps larger than the output. mmcv's kernel reads each image's first values.
    size = F.conv2d(input[:0, :1], weight[:1, :1], None, stride, padding, dilation).shape[2:]
    offset, mask = (
        maps.flatten(1)[:, : maps.shape[1] * size.numel()].unflatten(1, (-1, *size))
        for maps in (offset, mask)
    )
    return ops.deform_conv2d(input, offset, weight, bias, stride, padding, dilation, mask)


def deformable_attention(
    value: Tensor, shapes: Tensor, _starts: Tensor, locations: Tensor, weights: Tensor, _step: int
) -> Tensor:
    from mmcv.ops.multi_scale_deform_attn import multi_scale_deformable_attn_pytorch

    return multi_scale_deformable_attn_pytorch(value, shapes, locations, weights)


def use_in_mmcv(mmcv_ops: ModuleType) -> None:
    """Put these functions where mmcv's layers and mmdet's heads look for the compiled ones."""
    homes: dict[str, Any] = {
        'roi_align': roi_align,
        'roi_pool': roi_pool,
        'focal_loss': sigmoid_focal_loss,
        'deform_conv': deform_conv2d,
        'saconv': deform_conv2d,
        'modulated_deform_conv': modulated_deform_conv2d,
    }
    for home, function in homes.items():
        setattr(sys.modules[f'mmcv.ops.{home}'], function.__name__, function)
        setattr(mmcv_ops, function.__name__, function)
    vars(sys.modules['mmcv._ext']).update(nms=nms, softnms=softnms)
    vars(sys.modules['mmcv.ops.multi_scale_deform_attn']).update(
        MultiScaleDeformableAttnFunction=SimpleNamespace(apply=deformable_attention)
    )
