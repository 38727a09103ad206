"""What a method is made of: one labeler and some loss terms."""

from typing import TYPE_CHECKING

from mmdet.utils import InstanceList
from torch import Tensor, nn

from mmsfdaca.checkpoint import NETWORKS
from mmsfdaca.detectors import Detector
from mmsfdaca.errors import InputError
from mmsfdaca.models.images import TargetImages
from mmsfdaca.models.run import RunContext, given
from mmsfdaca.models.step import Step

if TYPE_CHECKING:
    from mmsfdaca.models.source_free import SourceFreeDetector


class Part(nn.Module):
    """A part owns its helpers, such as a discriminator. They are saved, and never exported."""

    changes_networks = False  # in `prepare`, which then comes before that of the other parts

    def setup(self, detector: Detector) -> None:
        """Size any layers for this detector, or refuse it with an `InputError`."""

    def prepare(self, model: 'SourceFreeDetector', images: TargetImages) -> None:
        """Work done once, before the first step and with the source weights loaded.

        A resumed run skips it, so keep what it finds in buffers or in `get_extra_state`.
        """


class InContext(Part):
    """Mix this into a part to have `Step.context` as `self.context`, in any of its methods."""

    given_context: RunContext | None = None

    @property
    def context(self) -> RunContext:
        return given(self.given_context)


class Term(Part):
    """One idea's share of the loss."""

    def forward(self, step: Step) -> dict[str, Tensor]:
        """Return scalars to log. Those with 'loss' in their name are summed and minimised."""
        raise NotImplementedError


class Labeler(Part):
    """Turns a network's predictions into pseudo-labels."""

    # In an image, if it knows. The health guard does not take that many for an explosion.
    expected_boxes = 0.0

    def forward(self, step: Step, net: str) -> InstanceList:
        """Return, on the host, `bboxes`, `labels`, `scores` and `ignored` for each image."""
        raise NotImplementedError


def one_of(choices: tuple[str, ...], name: str, value: str) -> str:
    if value not in choices:
        raise InputError(f'{name} must be {" or ".join(map(repr, choices))}, not {value!r}')
    return value


def network(name: str, value: str) -> str:
    return one_of(NETWORKS, name, value)
