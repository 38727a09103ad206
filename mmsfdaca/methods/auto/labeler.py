"""A labeler that finds the best ways to show the teacher an image, and fuses what it sees."""

import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from statistics import fmean

import numpy as np
import torch
from mmdet.registry import MODELS
from mmdet.utils import InstanceList
from mmengine.logging import print_log
from mmengine.structures import InstanceData
from torch import Tensor

from mmsfdaca.detectors import Detector, View
from mmsfdaca.errors import InputError, one_of
from mmsfdaca.methods.auto.artefacts import StaticArtefacts
from mmsfdaca.methods.auto.calibration import Calibration, with_chances
from mmsfdaca.methods.auto.corrections import (
    Correction,
    Statistics,
    estimated_statistics,
    mixed,
    predict_view,
    set_statistics,
    statistics_of,
    using_statistics,
)
from mmsfdaca.methods.auto.fusion import SAME_OBJECT, fuse
from mmsfdaca.methods.auto.held_out import trained_on
from mmsfdaca.methods.auto.tones import TONES
from mmsfdaca.methods.auto.trial import Trial
from mmsfdaca.models import Labeler, SourceFreeDetector, Step, TargetImages
from mmsfdaca.models.source_free import norm_batches
from mmsfdaca.transforms.scene import with_fields

VIEWS = ((0, 1.4, True), (0, 0.75, False), (1, 1.0, False), (2, 1.0, True))
SAMPLE_IMAGES = 64  # for the statistics, and for static artefacts
REMEMBERED_IMAGES = 10_000


@MODELS.register_module()
@dataclass(eq=False)
class Consensus(Labeler):
    """Labels an image by the fixed teacher's agreement with itself over several test-time views.

    Before training it ranks corrections, each a tone curve or a share of the target's BatchNorm
    statistics, by how consistent the detections are when the images are mirrored and enlarged. The
    teacher keeps the source's weights and statistics; the student starts from the best statistics.
    """

    # Each test-time view's correction (by rank), its scale, and whether it is mirrored.
    views: Sequence[tuple[int, float, bool]] = VIEWS
    tones: Sequence[str] = tuple(TONES)  # the tone curves to try, with the source's statistics
    target_shares: Sequence[float] = (0.5, 1.0)  # of target statistics; with none, they are kept
    trial_images: int = 16  # the corrections are tried on this many at a time
    ramp: tuple[float, float] = (0.1, 0.7)  # shares of a typical score, with chances of 0 and 1
    rival_iou: float = SAME_OBJECT  # boxes that overlap by more are rival classes for one object
    static_artefacts: bool = True  # whether a box that stays put is scored over all the images

    changes_networks = True

    def setup(self, detector: Detector) -> None:
        self.tones = [
            one_of(tuple(TONES), 'tones', t) for t in dict.fromkeys(['plain', *self.tones])
        ]
        self.corrections = [Correction()]  # those that are worth a view, best first
        self.sees_objects = False  # whether the best of them shows the teacher more than noise
        self.statistics: dict[float, Statistics] = {0.0: statistics_of(detector)}
        self.calibration = Calibration(1.0, {})
        self.artefacts: StaticArtefacts | None = None
        self._remembered: dict[tuple, InstanceData] = {}

    @property
    def start_share(self) -> float:
        """The share of target statistics that the student starts from."""
        return next((c.target_share for c in self.corrections if c.tone == 'plain'), 0.0)

    def prepare(self, model: SourceFreeDetector, images: TargetImages) -> None:
        training, source = trained_on(model.context), statistics_of(model.teacher)
        self.statistics = {0.0: source}
        if shares := self.target_shares if source else ():
            batches = norm_batches(images, min(SAMPLE_IMAGES, len(training)))
            target = estimated_statistics(model.teacher, batches, model.dtype)
            self.statistics |= {share: mixed(source, target, share) for share in shares}
        corrections = [*map(Correction, self.tones), *(Correction('plain', s) for s in shares)]
        trial = Trial(partial(self._predict, model), images, training, self.trial_images)
        self.corrections, self.sees_objects = trial.run(corrections)
        print_log(f'Corrections, best first: {", ".join(map(str, self.corrections))}', 'current')
        set_statistics(model.student, self.statistics[self.start_share])
        if self.sees_objects:
            if self.static_artefacts:
                self._find_artefacts(model, images, training[:SAMPLE_IMAGES])
            self.label_ahead(model, images, training)

    def label_ahead(
        self, model: SourceFreeDetector, images: TargetImages, indices: np.ndarray
    ) -> None:
        """Label these images ahead of training, and measure the teacher's scores on them."""

        def label(view: View) -> list[tuple[tuple, InstanceData]]:
            return list(zip(_keys(model, view), self.fused(model, view)))

        labelled = images.map(label, indices, 'Labelling')
        self._remembered.update(labelled)
        found = [own for _, own in labelled]
        self.calibration = Calibration.above_noise(found, self.ramp[0])
        self.expected_boxes = fmean(float(self.calibrated(own).chances.sum()) for own in found)

    def forward(self, step: Step, net: str) -> InstanceList:
        one_of(('teacher',), "Consensus's labels_from", net)
        return list(map(self.calibrated, self.fused(step.model, step.view)))

    def fused(self, model: SourceFreeDetector, view: View) -> InstanceList:
        """An image that comes again is not predicted again, unless it or the teacher changed."""
        keys, ranked = _keys(model, view), self.corrections
        if new := {k: image for k, image in zip(keys, view.images) if k not in self._remembered}:
            views = [(ranked[at % len(ranked)], scale, flip) for at, scale, flip in self.views]
            found = [self._predict(model, [*new.values()], *own) for own in views]
            scales = [scale for _, scale, _ in views]
            fused = [fuse(own, scales) for own in zip(*found)]
            if self.artefacts:
                fused = list(map(self.artefacts.rescored, new.values(), fused))
            self._remembered.update(zip(new, fused))
        fused = [self._remembered[key] for key in keys]
        while len(self._remembered) > REMEMBERED_IMAGES:
            del self._remembered[next(iter(self._remembered))]
        return fused

    def calibrated(self, found: InstanceData) -> InstanceData:
        """The fused boxes, with their `chances` of being objects."""
        relative = self.calibration.relative(found)
        labels = with_fields(with_chances(relative, self.ramp, self.rival_iou), scores=found.scores)
        del labels.unconfirmed  # true labels have no such field, and a mosaic joins both kinds
        return labels

    def get_extra_state(self) -> dict:
        return dict(
            corrections=[tuple(correction) for correction in self.corrections],
            sees_objects=self.sees_objects,
            statistics=self.statistics,
            calibration=asdict(self.calibration),
            artefacts=self.artefacts and asdict(self.artefacts),
            expected_boxes=self.expected_boxes,
        )

    def set_extra_state(self, state: dict) -> None:
        if 'corrections' not in state:
            raise InputError(
                'this run of auto was begun by an earlier version, and cannot be carried on; '
                '`mmsfdaca export` gives its detector'
            )
        self.corrections = [Correction(*correction) for correction in state['corrections']]
        self.sees_objects = state['sees_objects']
        self.statistics = state['statistics']
        calibration = dict(state['calibration'])
        if 'overall' in calibration:  # up to 0.6.0, `typical` was by class
            calibration['typical'] = calibration.pop('overall')
        self.calibration = Calibration(**calibration)
        self.artefacts = StaticArtefacts(**own) if (own := state.get('artefacts')) else None
        self.expected_boxes = state['expected_boxes']

    def _find_artefacts(
        self, model: SourceFreeDetector, images: TargetImages, indices: np.ndarray
    ) -> None:
        def look(view: View) -> list[tuple]:
            return list(
                zip(_keys(model, view), map(Tensor.cpu, view.images), self.fused(model, view))
            )

        keys, sample, found = zip(*images.map(look, indices, 'Looking for static artefacts'))
        if artefacts := StaticArtefacts.of(sample, found):
            self.artefacts, found = artefacts, tuple(map(artefacts.rescored, sample, found))
        self._remembered.update(zip(keys, found))

    def _predict(
        self,
        model: SourceFreeDetector,
        images: list[Tensor],
        correction: Correction,
        scale: float,
        mirrored: bool,
    ) -> InstanceList:
        corrected = list(map(TONES[correction.tone], images))
        with using_statistics(model.teacher, self.statistics[correction.target_share]):
            return predict_view(model, 'teacher', corrected, scale, mirrored)


def _keys(model: SourceFreeDetector, view: View) -> list[tuple]:
    grids = [image[:, ::7, ::7].flatten() for image in view.images]
    on_host = torch.cat(grids).cpu().split([*map(len, grids)])  # one wait for the device
    version = next(model.teacher.parameters())._version
    return [
        (meta.get('img_path'), image.shape, zlib.crc32(grid.numpy().tobytes()), version)
        for meta, image, grid in zip(view.metas, view.images, on_host)
    ]
