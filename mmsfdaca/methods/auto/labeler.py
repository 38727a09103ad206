"""A labeler that finds the best ways to show the teacher an image, and fuses what it sees."""

import zlib
from collections.abc import Sequence

import torch
from mmdet.registry import MODELS
from mmdet.utils import InstanceList
from mmengine.logging import print_log
from mmengine.structures import InstanceData
from torch import Tensor

from mmsfdaca.detectors import Detector
from mmsfdaca.errors import InputError
from mmsfdaca.methods.auto.fusion import fuse, steadiness
from mmsfdaca.methods.auto.looks import Lens, Statistics, distance, look, mixed, statistics_of
from mmsfdaca.methods.auto.tones import TONES
from mmsfdaca.models import SourceFreeDetector, Step, TargetImages
from mmsfdaca.models.labelers import SEARCHED_IMAGES
from mmsfdaca.models.parts import Labeler, one_of
from mmsfdaca.models.terms.context import from_rank_0

# The rank of the lens, the scale, and whether the image is mirrored.
LOOKS = ((0, 1.4, True), (0, 0.75, False), (1, 1.0, False), (2, 1.0, True))
STATISTICS_IMAGES = 128
CHANCE = 8  # a class's steadiness below this rests on a handful of boxes
REMEMBERED_IMAGES = 10_000
SHIFT = 0.07  # the statistics' distance: twice that of a sample of the source, half that of a haze


@MODELS.register_module()
class Consensus(Labeler):
    """Labels an image by the teacher's agreement with itself over several looks.

    Before training it ranks lenses, each a tone curve or a share of the target's BatchNorm
    statistics, by how steady the detections are when the images are mirrored. Both networks then
    take the best statistics. Labels keep every score; `ConsensusTraining` teaches them softly.

    Args:
        looks: Each look's lens (by rank), scale and mirroring.
        tones: The tone curves to try, with the source's statistics.
        target_shares: The shares of target statistics to try. With none, they are left alone.
        trial_images: How many images the lenses are ranked on.
    """

    def __init__(
        self,
        looks: Sequence[tuple[int, float, bool]] = LOOKS,
        tones: Sequence[str] = tuple(TONES),
        target_shares: Sequence[float] = (0.5, 1.0),
        trial_images: int = 32,
    ) -> None:
        super().__init__()
        self.looks = looks
        self.tones = [
            one_of(tuple(TONES), 'tones', tone) for tone in dict.fromkeys(['plain', *tones])
        ]
        self.target_shares = target_shares
        self.trial_images = trial_images
        self.lenses = [Lens('plain', 0.0)]  # best first
        self.statistics: dict[float, Statistics] = {}
        self.top_score = self.steady_share = 1.0
        self.masses: dict[int, float] = {}  # each class's squared scores in the trial images
        self.shifted = True  # unless the BatchNorm statistics say otherwise
        self._remembered: dict[tuple, InstanceData] = {}

    def setup(self, detector: Detector) -> None:
        self.statistics = {0.0: statistics_of(detector)}

    def prepare(self, model: SourceFreeDetector, images: TargetImages) -> None:
        source = statistics_of(model.teacher)
        shares = self.target_shares if source else ()
        if shares:
            model.estimate_norm_statistics(images, STATISTICS_IMAGES)
        target = statistics_of(model.teacher)
        self.shifted = from_rank_0(not shares or distance(source, target) > SHIFT)
        shares = shares if self.shifted else ()
        self.statistics = {share: mixed(source, target, share) for share in (0.0, *shares)}
        lenses = [Lens(tone, 0.0) for tone in self.tones] + [Lens('plain', s) for s in shares]
        trial = from_rank_0(self._rank(model, images, lenses))
        self.lenses, self.top_score, self.steady_share, self.masses = trial
        print_log(f'Lenses, best first: {[tuple(lens) for lens in self.lenses]}', 'current')

        best_share = next(lens.target_share for lens in self.lenses if lens.tone == 'plain')
        for net in (model.student, model.teacher):
            for layer, (mean, variance) in zip(net.norm_layers(), self.statistics[best_share]):
                layer.running_mean.copy_(mean)
                layer.running_var.copy_(variance)

    def forward(self, step: Step, net: str) -> InstanceList:
        """An image that comes again is not looked at again, unless it or the teacher changed."""
        one_of(('teacher',), "Consensus's labels_from", net)
        version = next(step.model.teacher.parameters())._version
        labels = []
        for image, meta in zip(step.view.images, step.view.metas):
            glimpse = zlib.crc32(image[:, ::7, ::7].cpu().numpy().tobytes())
            key = (meta.get('img_path'), image.shape, glimpse, version)
            if key not in self._remembered:
                self._remembered[key] = self._agreed(step.model, image)
            labels.append(self._remembered[key])
        while len(self._remembered) > REMEMBERED_IMAGES:
            del self._remembered[next(iter(self._remembered))]
        return labels

    def rarities(self, classes: Tensor) -> Tensor:
        """For each class given, one over how much of it the trial images showed."""
        return torch.tensor([1 / (self.masses.get(label, 0) + 1) for label in classes.tolist()])

    def get_extra_state(self) -> dict:
        return dict(
            lenses=[tuple(lens) for lens in self.lenses],
            statistics=self.statistics,
            scores=(self.top_score, self.steady_share),
            masses=self.masses,
            shifted=self.shifted,
        )

    def set_extra_state(self, state: dict) -> None:
        self.lenses = [Lens(*lens) for lens in state['lenses']]
        self.statistics = state['statistics']
        self.top_score, self.steady_share = state['scores']
        # Checkpoints of 0.1.0 have neither.
        self.masses, self.shifted = state.get('masses', {}), state.get('shifted', True)

    def _agreed(self, model: SourceFreeDetector, image: Tensor) -> InstanceData:
        return fuse(
            [
                self._look(model, image, self.lenses[rank % len(self.lenses)], scale, mirrored)
                for rank, scale, mirrored in self.looks
            ]
        )

    def _look(
        self, model: SourceFreeDetector, image: Tensor, lens: Lens, scale: float, mirrored: bool
    ) -> InstanceData:
        return look(model, image, lens.tone, self.statistics[lens.target_share], scale, mirrored)

    def _rank(
        self, model: SourceFreeDetector, images: TargetImages, lenses: list[Lens]
    ) -> tuple[list[Lens], float, float, dict[int, float]]:
        """The lenses, best first; the top score; the best lens's steady share and class masses."""
        pairs: dict[Lens, list[InstanceList]] = {lens: [] for lens in lenses}
        everything: InstanceList = []
        for count, view in enumerate(images.sample(SEARCHED_IMAGES), start=1):
            for lens in lenses:
                looks = [self._look(model, view.images[0], lens, 1, flip) for flip in (False, True)]
                pairs[lens].append(looks)
                everything += filter(len, looks)
            if count >= self.trial_images and everything:
                break
        else:
            if not everything:
                raise InputError(
                    f'the detector finds nothing in {count} target images, so there is nothing to '
                    "learn from. Check the images, and the score_thr in the detector's test_cfg"
                )
        found = InstanceData.cat(everything)
        classes = int(found.labels.max()) + 1
        steady = {lens: steadiness(pairs[lens], classes) for lens in lenses}
        ranked = sorted(lenses, key=lambda lens: -_merit(*steady[lens]))
        best = InstanceData.cat([boxes for pair in pairs[ranked[0]] for boxes in pair])
        masses = dict(enumerate(best.labels.bincount(best.scores.square()).tolist()))
        share = float(steady[ranked[0]][1].nanmean().nan_to_num())
        return ranked, float(found.scores.max()), share, masses


def _merit(mass: Tensor, share: Tensor) -> float:
    # The logarithm gives a rare class as much say as a common one, once it is past chance.
    return float((mass * share.nan_to_num() + CHANCE).log().sum())
