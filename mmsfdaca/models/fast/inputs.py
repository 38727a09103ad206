"""A detector's preprocessing, straight into a channels-last batch."""

from collections.abc import Sequence

import torch
from mmdet.models import DetDataPreprocessor
from mmdet.structures import SampleList
from mmengine.model import BaseDataPreprocessor
from torch import Tensor


def preprocess(
    preprocessor: BaseDataPreprocessor, images: Sequence[Tensor], samples: SampleList
) -> tuple[Tensor, list[dict]]:
    """The network's input and each image's metainfo."""
    if type(preprocessor) is not DetDataPreprocessor or not preprocessor._enable_normalize:
        batch = preprocessor(dict(inputs=images, data_samples=samples), False)
        return batch['inputs'], [sample.metainfo for sample in batch['data_samples']]
    shapes = preprocessor._get_pad_shape(dict(inputs=images))
    size = tuple(map(max, zip(*shapes)))
    layout = dict(device=preprocessor.device, memory_format=torch.channels_last)
    inputs = torch.empty(len(images), len(images[0]), *size, **layout)
    for slot, image in zip(inputs.fill_(preprocessor.pad_value), images):
        image = image.to(preprocessor.device)
        # The stock way, indexing by a list, waits for the device.
        image = image.flip(0) if preprocessor._channel_conversion else image
        pixels = (image - preprocessor.mean) / preprocessor.std
        slot[:, : image.shape[1], : image.shape[2]] = pixels
    return inputs, [
        dict(sample.metainfo, batch_input_shape=size, pad_shape=shape)
        for sample, shape in zip(samples, shapes)
    ]
