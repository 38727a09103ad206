"""`mmsfdaca.adapt_model`: from a model in memory to a model in memory."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
from mmengine.logging import print_log
from PIL import Image, ImageOps
from torch import Tensor
from torchvision.transforms.v2.functional import to_pil_image

from mmsfdaca.apis.adapt import adapt_detector
from mmsfdaca.apis.running import runs_a_model
from mmsfdaca.detectors.in_memory import as_saved, takes_bgr, with_weights
from mmsfdaca.errors import InputError
from mmsfdaca.files import PathLike
from mmsfdaca.report.verdict import verdict, warnings


@runs_a_model
def adapt_model(
    model: Any,
    images: PathLike | Iterable,
    out: PathLike | None = None,
    *,
    processor: Any = None,
    detector_options: dict | None = None,
    device: str | None = None,
    **options: Any,
) -> Any:
    """Return an adapted copy of a model, in the same form. The model itself is left as it is.

    Args:
        model: A transformers model or pipeline, a `YOLO` or its network, a torchvision detector,
            or what `init_detector` returns.
        images: What `adapt` takes, or a list of such paths, PIL images, (C, H, W) tensors and
            (H, W, C) arrays. Arrays are BGR for Ultralytics and MMDetection, and otherwise RGB.
        out: If given, it gets the report and all else that `adapt` writes.
        processor: A transformers model's image processor, if it is not where the model came from.
        options: Those of `adapt`.
    """
    with TemporaryDirectory() as name:
        scratch = Path(name)
        with as_saved(model, processor, detector_options or {}, scratch / 'source.pth') as source:
            if not isinstance(images, str | os.PathLike):
                images = [
                    _as_file(image, scratch / f'{number:06}.png', takes_bgr(model))
                    for number, image in enumerate(images)
                ]
            adapted, summary = adapt_detector(source, [], images, out or scratch / 'out', **options)
    for line in verdict(summary) + warnings(summary):
        print_log(line, 'current', logging.WARNING if summary['unchanged'] else logging.INFO)
    return with_weights(model, adapted.weights)


def _as_file(image: Any, path: Path, bgr: bool) -> PathLike:
    if isinstance(image, str | os.PathLike):
        return image
    if isinstance(image, Tensor):
        if image.is_floating_point() and not 0 <= image.min() <= image.max() <= 1:
            raise InputError('a tensor of floats must hold an image from 0 to 1, not normalised')
        image = to_pil_image(image.mul(255).round().byte() if image.is_floating_point() else image)
    if isinstance(image, Image.Image):
        image = ImageOps.exif_transpose(image)
        is_deep = image.mode.startswith(('I', 'F'))
        image, bgr = np.asarray(image if is_deep else image.convert('RGB')), False
    image = np.asarray(image)
    is_image = image.ndim >= 2 and image.size and image.shape[2:] in ((), (1,), (3,))
    if not is_image or image.dtype not in (np.uint8, np.uint16):
        raise InputError(
            'an array must be uint8 or uint16, of shape (H, W) or (H, W, 3), not '
            f'{image.dtype} of shape {image.shape}'
        )
    in_bgr = image if bgr or image.ndim == 2 else image[..., ::-1]
    path.write_bytes(cv2.imencode('.png', in_bgr)[1].tobytes())
    return path
