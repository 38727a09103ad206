"""What adaptation asks of a detector. Each framework subclasses `Detector` and `Pass`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

import torch
from mmdet.structures import SampleList
from mmdet.utils import InstanceList
from mmengine.model import BaseModel
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmsfdaca.checkpoint import read_checkpoint
from mmsfdaca.detectors.modes import batch_norms, standing_in
from mmsfdaca.detectors.view import View
from mmsfdaca.errors import InputError
from mmsfdaca.files import PathLike

Features = tuple[Tensor, ...]


class Ability(Enum):
    """What only some detectors can do. Each value completes 'needs a detector with ...'."""

    FEATURES = 'feature maps'  # `Pass.features`
    ROIS = 'an RPN and one RoI head, such as Faster R-CNN'  # `box_head`, `Pass.rois` and its kin
    ROI_DROPOUT = 'shared linear layers in its RoI head'  # `Pass.dropout_rois`
    ENCODER = 'a VGG16 or ResNet backbone'  # `Detector.encoder`


@dataclass
class BoxHead:
    """What a term needs to know about an RoI head."""

    num_classes: int
    softmax: bool  # over the classes and the background, as opposed to a sigmoid for each class
    width: int  # of `RoIs.features`
    levels: int  # it pools from this many of `Pass.features`
    channels: int  # of those maps
    early_channels: int  # of `Pass.early_features`
    encode: Callable[[Tensor, Tensor], Tensor]  # the deltas that move boxes onto their targets


@dataclass
class RoIs:
    """What the RoI head makes of some boxes, one row a box, the images' rows end to end."""

    features: Tensor  # the classifier's input
    logits: Tensor  # background last
    deltas: Tensor


class Detector(nn.Module, ABC):
    """One framework's network behind a common interface.

    Its state dict has the network's own keys, and any attribute that it lacks is the network's.
    """

    network: Any
    abilities: frozenset[Ability] = frozenset()

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    @abstractmethod
    def run(self, view: View, learns: bool = False, dtype: torch.dtype = torch.float32) -> 'Pass':
        """With gradients if it `learns`. Its layers may use `dtype`; its outputs are fp32."""

    @abstractmethod
    def backbone_parameters(self) -> list[nn.Parameter]: ...

    def predict_loaded(self, inputs: list[Tensor], samples: SampleList) -> SampleList:
        """Give a dataloader's samples their `pred_instances`, in the pixels of the image files."""
        device = next(self.parameters()).device
        view = View.of([image.to(device) for image in inputs], samples)
        for sample, found in zip(samples, self.run(view).predict(), strict=True):
            found.bboxes = found.bboxes / found.bboxes.new_tensor(sample.scale_factor).repeat(2)
            sample.pred_instances = found
        return samples

    def read_source(self, path: PathLike) -> dict:
        """The weights that a run starts from, in the form that `read_checkpoint` gives."""
        return read_checkpoint(path)

    def total_loss(self, losses: dict) -> Tensor:
        """Add up what `Pass.loss` returned, as the framework's own training does."""
        return BaseModel.parse_losses(self, losses)[0]

    def norm_layers(self) -> list:
        """The layers with a `running_mean` and a `running_var`, whether frozen or not."""
        return batch_norms(self)

    @torch.no_grad()
    def estimate_norm_statistics(
        self, views: Iterable[View], dtype: torch.dtype = torch.float32
    ) -> None:
        """AdaBN: replace the running statistics with the mean of these batches' statistics."""
        for seen, view in enumerate(views, start=1):
            with standing_in(*self.norm_layers(), training=True, momentum=1 / seen):
                self.run(view, dtype=dtype).run_layers()

    def require(self, ability: Ability, method: str) -> None:
        if ability not in self.abilities:
            raise self.lacks(ability, method)

    def lacks(self, ability: Ability, method: str = 'this recipe') -> InputError:
        name = type(self.network).__name__
        return InputError(f'{method} needs a detector with {ability.value}; this {name} is not one')

    def box_head(self) -> BoxHead:
        raise self.lacks(Ability.ROIS)

    def encoder(self) -> tuple[nn.Module, nn.ModuleList]:
        """A layer that normalises float images, and the backbone to stride 8 in three stages."""
        raise self.lacks(Ability.ENCODER)

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self.network.state_dict(*args, **kwargs)

    def _load_from_state_dict(self, weights: dict, prefix: str, *_: Any) -> None:  # type: ignore[override]
        own = {key: weights.pop(key) for key in list(weights) if key.startswith(prefix)}
        weights.update({f'{prefix}network.{key.removeprefix(prefix)}': own[key] for key in own})

    def __getattr__(self, name: str) -> Any:
        network = super().__getattr__('network')
        return network if name == 'network' else getattr(network, name)


@dataclass(eq=False)
class Pass(ABC):
    """One detector on one view: the only way that a detector is called during adaptation."""

    detector: Detector
    view: View
    learns: bool
    dtype: torch.dtype
    classes: Sequence[int] | None = None  # if set, `predict` returns only these labels

    def __post_init__(self) -> None:
        self.learns = self.learns and torch.is_grad_enabled()
        self.labels: dict[int, InstanceData] = {}  # the first that a loss was asked for

    def predict(self) -> InstanceList:
        """Detections in the view's pixels, on the host: eval mode, no gradient."""
        return self._detections

    def loss(self, labels: Sequence[InstanceData | None]) -> dict:
        """The detector's own losses. An image whose labels are None is left out."""
        return self._loss(self._by_image(labels))

    @abstractmethod
    def run_layers(self) -> None:
        """Run the layers that see whole images, each in the mode that it is in."""

    @abstractmethod
    def _detect(self) -> InstanceList:
        """Each image's `bboxes`, `scores` and `labels`, as `predict` describes them."""

    @abstractmethod
    def _loss(self, labels: dict[int, InstanceData]) -> dict:
        """The losses on the images at these places in the view. No `ignored` box is an object."""

    @property
    def features(self) -> Features:
        """The trunk's maps, finest first, in the detector's present mode."""
        raise self.detector.lacks(Ability.FEATURES)

    def early_features(self) -> Tensor:
        """A low-level map for an RoI detector. Ask for it before the trunk has run."""
        raise self.detector.lacks(Ability.ROIS)

    def proposals(self) -> list[Tensor]:
        """The RPN's boxes at test time, best first, on the device."""
        raise self.detector.lacks(Ability.ROIS)

    def rpn_loss(self, labels: Sequence[InstanceData]) -> dict:
        """The RPN's share of `loss`, without running the RoI head."""
        raise self.detector.lacks(Ability.ROIS)

    def rois(self, boxes: Sequence[Tensor]) -> RoIs:
        """Run the RoI head on the given boxes of each image."""
        raise self.detector.lacks(Ability.ROIS)

    def dropout_rois(self, rate: float, passes: int) -> tuple[Tensor, Tensor]:
        """Monte Carlo dropout in the RoI head: logits and deltas, (passes, proposals, values)."""
        raise self.detector.lacks(Ability.ROI_DROPOUT)

    @cached_property
    def _detections(self) -> InstanceList:
        detections = self._detect()
        for found in detections:
            found.ignored = torch.zeros(len(found), dtype=torch.bool)
        if self.classes is None:
            return detections
        return [found[torch.isin(found.labels, torch.tensor(self.classes))] for found in detections]

    def _by_image(self, labels: Sequence[InstanceData | None]) -> dict[int, InstanceData]:
        images = zip(range(len(self.view)), labels, strict=True)
        given = {image: own for image, own in images if own is not None}
        self.labels = self.labels or given
        return given
