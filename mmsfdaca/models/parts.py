"""What a method is made of: one labeler and some loss terms."""

from typing import TYPE_CHECKING

from mmdet.utils import InstanceList
from torch import Tensor, nn

from mmsfdaca.detectors import Detector
from mmsfdaca.models.run import RunContext, TargetImages, given
from mmsfdaca.models.step import Step

if TYPE_CHECKING:
    from mmsfdaca.models.source_free import SourceFreeDetector


class Part(nn.Module):
    """A part owns its helpers, such as a discriminator. They are saved, and never exported.

    One with many options can be a `dataclass(eq=False)`.
    """

    changes_networks = False  # in `prepare`, which then comes before that of the other parts

    def __post_init__(self) -> None:
        super().__init__()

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

    # Pseudo-labels per image, if known. The health guard allows for that many detections.
    expected_boxes = 0.0

    def forward(self, step: Step, net: str) -> InstanceList:
        """Return, on the host, `bboxes`, `labels`, `scores` and `ignored` for each image."""
        raise NotImplementedError
