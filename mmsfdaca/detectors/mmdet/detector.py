"""Any MMDetection model as a `Detector`."""

import copy
from typing import Any

import torch
from mmdet.models import BaseDetector, FasterRCNN, ResNet
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmengine.config import ConfigDict
from mmengine.registry import init_default_scope
from torch import Tensor, nn

from mmsfdaca.detectors.base import Ability, BoxHead, Detector
from mmsfdaca.detectors.mmdet import fast
from mmsfdaca.detectors.mmdet.fast.layout import is_from_mmcv_ops
from mmsfdaca.detectors.mmdet.heads import has_roi_head
from mmsfdaca.detectors.mmdet.masks import with_boxes
from mmsfdaca.detectors.mmdet.passes import MMDetPass
from mmsfdaca.detectors.mmdet.vgg import VGG16
from mmsfdaca.detectors.view import View

RESNET_LAYERS = ('conv1', 'maxpool', 'layer2')  # a deep stem lacks one, and RegNet another


def build_network(config: dict) -> BaseDetector:
    """The model as MMDetection builds it."""
    init_default_scope('mmdet')
    return MODELS.build(ConfigDict(copy.deepcopy(config)))  # building DINO changes its config


class MMDetDetector(Detector):
    """Trains on boxes alone, and honours ignored ones.

    Args:
        pad_value: For a detector whose pipeline pads: the grey that fills up to a multiple of 32.

    Attributes:
        class_names: What a detector that reads text, such as GLIP, is asked to find.
    """

    class_names: tuple[str, ...] = ()

    def __init__(self, network: BaseDetector, pad_value: int | None = None) -> None:
        super().__init__(fast.in_channels_last(network))
        self.pad_value = pad_value
        self.quick = fast.has_quick_heads(network)
        # SSD's unpadded convolutions need an input of the size that they were made for.
        anchors = getattr(getattr(network, 'bbox_head', None), 'prior_generator', None)
        self.least_side = getattr(anchors, 'input_size', 0)
        # Deformable convolutions have no bf16 kernel, in mmcv or on torchvision's CPU.
        trunk = [part for name, part in network.named_children() if name in ('backbone', 'neck')]
        self.fp32_only = any(map(is_from_mmcv_ops, nn.ModuleList(trunk).modules()))
        rois = has_roi_head(network)
        able = {
            Ability.FEATURES: True,
            Ability.ROIS: rois,
            Ability.ROI_DROPOUT: rois and getattr(network.roi_head.bbox_head, 'shared_fcs', None),
            Ability.ENCODER: _early_stages(getattr(network, 'backbone', None)),
        }
        self.abilities = frozenset(ability for ability in able if able[ability])
        for layer in self.norm_layers():
            layer.eps = layer.eps or 1e-12  # torch takes no statistics with NAS-FCOS's 0
        for name, module in network.named_modules():
            if name == 'roi_head.mask_head':
                module.requires_grad_(False)  # there are no pseudo-masks to train it on
            if hasattr(module, 'initial_epoch'):
                vars(module)['initial_epoch'] = 0  # TOOD's first loss is for an untrained model
            for assigner in _assigners(module):
                if getattr(assigner, 'ignore_iof_thr', 1) <= 0:
                    assigner.ignore_iof_thr = 0.5  # or ignored boxes would train as background

    def run(
        self, view: View, learns: bool = False, dtype: torch.dtype = torch.float32
    ) -> MMDetPass:
        return MMDetPass(self, view, learns, torch.float32 if self.fp32_only else dtype)

    @property
    def prompt(self) -> dict:
        """What a stock dataset adds to each sample under `return_classes`."""
        reads = hasattr(self.network, 'language_model')
        return dict(text=self.class_names, custom_entities=True) if reads else {}

    def backbone_parameters(self) -> list[nn.Parameter]:
        return list(self.network.backbone.parameters())

    def predict_loaded(self, inputs: list[Tensor], samples: SampleList) -> SampleList:
        """The stock way, which reads what the pipeline recorded and gives masks too."""
        for sample in samples:
            sample.set_metainfo({} if 'text' in sample else self.prompt)
        batch = self.network.data_preprocessor(dict(inputs=inputs, data_samples=samples), False)
        if self.quick and type(self.network) is FasterRCNN:
            return fast.predict(self.network, batch['inputs'], batch['data_samples'])
        return with_boxes(self.network, self.network(**batch, mode='predict'))

    def total_loss(self, losses: dict) -> Tensor:
        return self.network.parse_losses(losses)[0]

    def box_head(self) -> BoxHead:
        self.require(Ability.ROIS, 'this recipe')
        head, extractor = self.network.roi_head.bbox_head, self.network.roi_head.bbox_roi_extractor
        backbone, channels = self.network.backbone, extractor.out_channels
        return BoxHead(
            num_classes=head.num_classes,
            softmax=not (head.custom_cls_channels or getattr(head.loss_cls, 'use_sigmoid', False)),
            width=head.fc_cls.in_features,
            levels=extractor.num_inputs,
            channels=channels,
            early_channels=4 * backbone.width if isinstance(backbone, VGG16) else channels,
            encode=head.bbox_coder.encode,
        )

    def encoder(self) -> tuple[nn.Module, nn.ModuleList]:
        self.require(Ability.ENCODER, 'this recipe')
        stages = _early_stages(self.network.backbone)
        return _Normalise(self.network.data_preprocessor), nn.ModuleList(stages)


class _Normalise(nn.Module):
    def __init__(self, preprocessor: nn.Module) -> None:
        super().__init__()
        self.preprocessor = preprocessor

    def forward(self, images: Tensor) -> Tensor:
        return self.preprocessor(dict(inputs=list(images)))['inputs']


def _early_stages(backbone: Any) -> list[nn.Module]:
    """The layers down to stride 8, in three stages that each end in a ReLU; or none."""
    if isinstance(backbone, VGG16):  # to conv2_1, conv3_1 and conv4_1
        layers = backbone.features
        ends = [i + 1 for i, layer in enumerate(layers) if isinstance(layer, nn.ReLU)]
        return [layers[: ends[2]], layers[ends[2] : ends[4]], layers[ends[4] : ends[7]]]
    if isinstance(backbone, ResNet) and all(hasattr(backbone, name) for name in RESNET_LAYERS):
        stem = nn.Sequential(backbone.conv1, backbone.norm1, backbone.relu)
        return [stem, nn.Sequential(backbone.maxpool, backbone.layer1), backbone.layer2]
    return []


def _assigners(module: nn.Module) -> list:
    found = getattr(module, 'assigner', None) or getattr(module, 'bbox_assigner', [])
    return found if isinstance(found, list) else [found]
