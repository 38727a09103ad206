"""The DETR family and YOLOS, from Hugging Face's transformers."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from mmdet.registry import MODELS, TRANSFORMS
from torch import Tensor, nn
from torchvision.ops import box_convert

from mmsfdaca.detectors.external import (
    SCORE_FLOOR,
    ExternalDetector,
    ExternalPass,
    Found,
    OwnResize,
    Target,
    as_source,
    require_extra,
)
from mmsfdaca.detectors.modes import standing_in
from mmsfdaca.detectors.view import View
from mmsfdaca.errors import InputError, some_of
from mmsfdaca.files import PathLike, replacing

PLAIN_DETRS = ('conditional_detr', 'deformable_detr', 'detr', 'table-transformer')
FAMILIES = tuple(sorted([*PLAIN_DETRS, 'd_fine', 'rt_detr', 'rt_detr_v2', 'yolos']))
LATER_STAGE = re.compile(r'\.(layer[234]|stages\.[123])\.')  # in timm's names, and transformers'


def downloaded(hub_id: str) -> Path:
    """The folder of a hub's model in the local cache, with its settings and weights alone."""
    require_extra('transformers', 'timm')
    from huggingface_hub import snapshot_download

    try:
        for weights in ('model*.safetensors', 'pytorch_model*.bin'):
            folder = Path(snapshot_download(hub_id, allow_patterns=['*.json', weights]))
            if any(folder.glob(weights)):
                break
    except Exception as error:  # of the hub, of the network or of the name
        raise InputError(
            f'{hub_id} is no file or folder, and the Hugging Face hub did not give it: '
            f'{_first_line(error)}'
        ) from error
    return folder


@MODELS.register_module('TransformersDetector')
def open_transformers(load_from: PathLike, **options: Any) -> 'TransformersDetector':
    """The model in a folder. `options` are its image processor's, such as `size`."""
    return TransformersDetector(_read_network(load_from), read_processor(load_from, **options))


def read_processor(folder: PathLike, **options: Any) -> Any:
    with _reading(folder) as transformers:
        processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        if odd := [name for name in options if not hasattr(processor, name)]:
            raise InputError(f'its image processor has no option {odd[0]!r}')
        return processor.from_dict(_settings(processor) | json.loads(json.dumps(options)))


class TransformersDetector(ExternalDetector):
    optim_wrapper = dict(
        optimizer=dict(type='AdamW', lr=1e-4),
        clip_grad=dict(max_norm=0.1),
        # As they were trained. At the full rate, one step can move small boxes off their objects.
        paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1)), bypass_duplicate=True),
    )
    exported = 'adapted'

    def __init__(self, network: Any, processor: Any) -> None:
        config = network.config
        _check_family(config)
        super().__init__(network, [config.id2label[label] for label in range(config.num_labels)])
        self.processor = _processor(_settings(processor))  # on tensors, whichever kind it was
        if config.model_type in PLAIN_DETRS:
            _freeze_first_stage(self.backbone)

    @property
    def trunk(self) -> Any:
        """All but the output layers."""
        return self.network.vit if self.network.config.model_type == 'yolos' else self.network.model

    @property
    def backbone(self) -> nn.Module:
        return self.trunk.backbone if hasattr(self.trunk, 'backbone') else self.trunk.encoder

    def run(self, view: View, learns: bool = False, dtype: torch.dtype = torch.float32) -> '_Pass':
        return _Pass(self, view, learns, dtype)

    def backbone_parameters(self) -> list[nn.Parameter]:
        return list(self.backbone.parameters())

    def resize_step(self) -> dict:
        return dict(type='ProcessorResize', processor=_settings(self.processor))

    def read_source(self, path: PathLike) -> dict:
        if Path(path).is_dir():
            return as_source(_read_network(path).state_dict())
        return super().read_source(path)

    def write(self, path: Path) -> None:
        path.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix='.draft-', dir=path) as drafts, _quietly():
            self.network.save_pretrained(drafts)
            self.processor.save_pretrained(drafts)
            for file in sorted(Path(drafts).iterdir()):
                with replacing(path / file.name) as draft:
                    shutil.copyfile(file, draft)  # safetensors lets only its owner read a file


@TRANSFORMS.register_module()
class ProcessorResize(OwnResize):
    """Takes the settings of an image processor, as `preprocessor_config.json` has them."""

    def __init__(self, processor: dict) -> None:
        self.processor = _processor(json.loads(json.dumps(processor)))

    def resized(self, image: np.ndarray) -> np.ndarray:
        only_resize = dict(do_rescale=False, do_normalize=False, do_pad=False)
        pixels = torch.from_numpy(image).permute(2, 0, 1)[None]
        [pixels] = _processed(self.processor, pixels, **only_resize)['pixel_values']
        return pixels.permute(1, 2, 0).numpy()


class _Pass(ExternalPass):
    """Boxes are shares of the padded image, as in the labels that a processor makes."""

    def _find(self, images: Tensor) -> list[Found]:
        canvas, centre_limit = self._canvas(images), 2 * torch.tensor(images.shape[:1:-1])
        results = self.detector.processor.post_process_object_detection(
            self._outputs_for(images), SCORE_FLOOR, [canvas] * len(images)
        )
        found = []
        for own in results:
            boxes, scores, labels = (own[name].cpu() for name in ('boxes', 'scores', 'labels'))
            inside = (boxes[:, :2] + boxes[:, 2:] <= centre_limit).all(dim=1)  # not in the padding
            found.append((boxes[inside], scores[inside], labels[inside]))
        return found

    def _loss_on(self, images: Tensor, targets: list[Target]) -> Tensor:
        sides = torch.tensor(self._canvas(images)[::-1] * 2, device=self.device)
        labels = [
            dict(class_labels=own, boxes=box_convert(boxes / sides, 'xyxy', 'cxcywh'))
            for boxes, own in targets
        ]
        trunk = self.detector.trunk
        # RT-DETR's denoising queries are made from the labels, so its decoder runs for each loss.
        sees_labels = getattr(self.network.config, 'num_denoising', 0)
        with (
            _with_auxiliary_losses(self.network),
            nullcontext() if sees_labels else self._sharing(trunk, torch.float32),
            standing_in(self.network, trunk, getattr(trunk, 'decoder', trunk), training=True),
        ):
            return self._outputs_for(images, labels=labels).loss

    def _outputs_for(self, images: Tensor, **labels: list[dict]) -> Any:
        canvas = dict(zip(('height', 'width'), self._canvas(images)))
        as_they_are = dict(do_resize=False, do_pad=True, pad_size=canvas)
        inputs = _processed(self.detector.processor, images, **as_they_are)
        with (
            self._sharing(self.detector.backbone, self.dtype),
            standing_in(self.network.config, anchor_image_size=None),  # anchors for any size
        ):
            return self.network(**inputs, **labels)

    def _canvas(self, images: Tensor) -> tuple[int, int]:
        """The padded height and width. RT-DETR's neck needs a multiple of its coarsest stride."""
        processor, (height, width) = self.detector.processor, images.shape[2:]
        if processor.do_pad and (least := processor.pad_size):
            height, width = max(height, least['height']), max(width, least['width'])
        stride = max(getattr(self.network.config, 'feat_strides', [1]))
        return height + -height % stride, width + -width % stride


@contextmanager
def _with_auxiliary_losses(network: Any) -> Iterator[None]:
    """A loss on every decoder layer, as the DETRs were trained, though their configs lack it.

    The flag alone would change the network, as a decoder that sees it normalises between layers.
    """
    config = network.config
    if config.auxiliary_loss or config.model_type not in PLAIN_DETRS:
        yield
        return
    decoder, decode = network.model.decoder, network.model.decoder.forward

    def with_every_layer(*args: Any, **kwargs: Any) -> Any:
        with standing_in(config, auxiliary_loss=False):
            outputs = decode(*args, **kwargs | dict(output_hidden_states=True))
        if outputs.intermediate_hidden_states is None:  # Deformable DETR always has them
            layers = torch.stack(outputs.hidden_states[-config.decoder_layers :])
            outputs.intermediate_hidden_states = decoder.layernorm(layers)
        return outputs

    with standing_in(config, auxiliary_loss=True), standing_in(decoder, forward=with_every_layer):
        yield


def _freeze_first_stage(backbone: nn.Module) -> None:
    """And the stem, as DETR was trained. transformers means to, but freezes all of them or none."""
    later = [weight for name, weight in backbone.named_parameters() if LATER_STAGE.search(name)]
    if later:
        backbone.requires_grad_(False)
    for weight in later:
        weight.requires_grad_(True)


def _read_network(folder: PathLike) -> Any:
    with _reading(folder) as transformers:
        if not Path(folder, 'config.json').is_file():
            raise InputError('it has no config.json')
        safely = dict(trust_remote_code=False, local_files_only=True)
        _check_family(config := transformers.AutoConfig.from_pretrained(folder, **safely))
        network, loading = transformers.AutoModelForObjectDetection.from_pretrained(
            folder,
            config=config,
            dtype=torch.float32,
            attn_implementation=None,  # a config could name a kernel, which is code from the hub
            weights_only=True,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            **safely,
        )
        if lacking := {*loading['missing_keys'], *(key for key, *_ in loading['mismatched_keys'])}:
            raise InputError(f'it has no weights that fit {some_of(sorted(lacking), 3)}')
    return network


def _check_family(config: Any) -> None:
    if config.model_type not in FAMILIES:
        raise InputError(
            f'a {config.model_type} model cannot be adapted; these can: {", ".join(FAMILIES)}'
        )


def _settings(processor: Any) -> dict:
    return json.loads(processor.to_json_string())


def _processor(settings: dict) -> Any:
    import transformers

    return getattr(transformers, settings['image_processor_type']).from_dict(settings)


def _processed(processor: Any, images: Tensor, **options: Any) -> Any:
    options |= dict(return_tensors='pt', input_data_format='channels_first')
    return processor(images=list(images), **options)


@contextmanager
def _reading(folder: PathLike) -> Iterator[Any]:
    require_extra('transformers', 'timm')
    try:
        with _quietly() as transformers:
            yield transformers
    except Exception as error:  # a folder fails in as many ways as it can be damaged
        raise InputError(f'transformers cannot open {folder}: {_first_line(error)}') from error


@contextmanager
def _quietly() -> Iterator[Any]:
    """Without progress bars and loading reports, whose faults we raise ourselves."""
    import transformers

    logging = transformers.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def _first_line(error: Exception) -> str:
    return str(error).strip().partition('\n')[0] or repr(error)
