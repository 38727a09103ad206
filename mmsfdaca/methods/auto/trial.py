"""Which corrections help the teacher, and whether it sees objects at all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from mmdet.utils import InstanceList
from mmengine.logging import print_log
from torch import Tensor

from mmsfdaca.detectors import View
from mmsfdaca.methods.auto.corrections import Correction
from mmsfdaca.methods.auto.fusion import HANDFUL, Consistency
from mmsfdaca.models import TargetImages

VIEWS = ((1.0, False), (1.4, True))  # each one's scale, and whether it is mirrored
MOST_ROUNDS = 8
MANY = 8 * HANDFUL  # a score mass, with which the first round is enough
KEPT_CONSISTENCY = 0.85  # a correction that costs more than this has made the detector fire blindly
KEPT_MERIT = 0.5  # of the best correction's; a view with less only dilutes the others
NOISE = 0.25  # a consistency; boxes that a detector scatters at random have about 0.1


@dataclass
class Trial:
    """Shows the teacher the same images in two views, after each correction.

    Attributes:
        predict: The teacher's boxes, from images, a correction, a scale and whether to mirror.
        indices: The images that may be used, first to last.
        size: How many of them a round uses.
    """

    predict: Callable[[list[Tensor], Correction, float, bool], InstanceList]
    images: TargetImages
    indices: np.ndarray
    size: int

    def run(self, tried: Sequence[Correction]) -> tuple[list[Correction], bool]:
        """The corrections that are worth a view, best first, and whether the best shows objects."""
        pairs = self._pairs(tried)
        results = {correction: Consistency.of(own) for correction, own in pairs.items()}
        best, *_ = ranked = rank(results)
        found = [first for first, _ in pairs[best]]
        with_blanks = Consistency.of(zip(found, self._in_blanks(best, len(found)), strict=True))
        return ranked, shows_objects(results[best], with_blanks)

    def _pairs(self, tried: Sequence[Correction]) -> dict[Correction, tuple]:
        """One round does if it meets many objects; else the trial goes on until it has a few."""

        def look(view: View) -> list[tuple]:
            """For each image, each correction's pair of views."""
            found = [[self.predict(view.images, c, *own) for own in VIEWS] for c in tried]
            return list(zip(*(zip(*pair) for pair in found)))

        rows = []
        for first in range(0, min(len(self.indices), MOST_ROUNDS * self.size), self.size):
            some = self.indices[first : first + self.size]
            rows += self.images.map(look, some, 'Trying corrections')
            enough = HANDFUL if first else MANY
            if any(Consistency.of(own).shared.sum() > enough for own in zip(*rows)):
                break
        return dict(zip(tried, zip(*rows)))

    def _in_blanks(self, correction: Correction, count: int) -> InstanceList:
        def look(view: View) -> InstanceList:
            return self.predict(list(map(blank, view.images)), correction, *VIEWS[0])

        return self.images.map(look, self.indices[:count], 'Trying blank pictures')


def blank(image: Tensor) -> Tensor:
    """A picture of its mean colour."""
    return image.float().mean(dim=(1, 2), keepdim=True).to(image.dtype).expand_as(image)


def shows_objects(twice: Consistency, with_blanks: Consistency) -> bool:
    """Whether what is found twice is more than noise, and is mostly not found in a blank too.

    A detector can take a picture's corners for objects, and those stay put in every view.
    """
    mass, in_blanks = float(twice.shared.sum()), float(with_blanks.shared.sum())
    return twice.share > NOISE and mass > max(1, 2 * in_blanks)


def rank(results: dict[Correction, Consistency]) -> list[Correction]:
    """The corrections that are worth a view, best first."""
    for correction, result in results.items():
        print_log(
            f'{correction}: consistency {result.share:.2f}, merit {result.merit:.2f}', 'current'
        )
    least = KEPT_CONSISTENCY * results[Correction()].share
    ranked = sorted(
        (c for c in results if results[c].share >= least), key=lambda c: -results[c].merit
    )
    worthy = [c for c in ranked if results[c].merit >= KEPT_MERIT * results[ranked[0]].merit]
    # Two shares of the statistics make the same mistakes, so only the better one gets views.
    repeats = [c for c in worthy if c.target_share][1:]
    return [c for c in worthy if c not in repeats]
