"""Average precision, with hits by IoU or by the centre rule."""

from dataclasses import dataclass

import numpy as np

from mmsfdaca.errors import InputError, one_of, some_of
from mmsfdaca.evaluation.eval_set import EvalSet
from mmsfdaca.evaluation.matching import HitRule, match
from mmsfdaca.evaluation.measure import Measure, Metrics

# The recalls at which each variant reads the precision. They are spelt as in the reference
# code, because a recall of exactly 0.3 falls short of the 0.30000000000000004 found there.
RECALLS = {
    'all-point': None,
    '11-point': np.arange(0, 1.001, 0.1),
    '101-point': np.linspace(0, 1, 101),
}


@dataclass(frozen=True)
class APOptions:
    """`iou=None` asks for the centre rule."""

    iou: float | None = 0.5
    interpolation: str = 'all-point'

    def __post_init__(self) -> None:
        if self.iou is not None and not 0 < self.iou <= 1:
            raise InputError(f'the IoU threshold must be above 0 and at most 1, not {self.iou}')
        one_of(RECALLS, 'interpolation', self.interpolation)

    @property
    def rule(self) -> HitRule:
        """Each variant matches as its own benchmark does, so that their metrics can be compared."""
        return HitRule(self.iou, self.iou is None or self.interpolation == '101-point')


class AveragePrecision(Measure):
    def __init__(self, eval_set: EvalSet, options: APOptions) -> None:
        super().__init__(eval_set)
        self.options = options
        self.prefix = 'center_' if options.iou is None else ''
        hit = f'IoU {options.iou:g}' if options.iou else 'centre in box'
        self.title = f'{hit}, {options.interpolation}'
        matches, predictions = match(eval_set, options.rule), eval_set.predictions
        self._rankings = []
        for label in range(len(eval_set.classes)):
            rows = np.flatnonzero((predictions.labels == label) & ~matches.ignored)
            self._rankings.append((predictions.images[rows], np.flatnonzero(matches.true[rows])))

    def curves(self, weights: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each class with a true box: the recall at each hit, and the best precision after."""
        truth, classes = self.eval_set.truth, self.eval_set.classes
        totals = np.bincount(truth.labels, weights[truth.images], len(classes))
        curves = {}
        for name, total, (images, hits) in zip(classes, totals, self._rankings):
            if total:
                counts = weights[images]
                found = counts[hits].cumsum()
                precision = found / np.maximum(counts.cumsum()[hits], 1)
                curves[name] = found / total, np.maximum.accumulate(precision[::-1])[::-1]
        return curves

    def precisions(self, recalls: np.ndarray) -> dict[str, np.ndarray]:
        """Each class's precision at the given recalls."""
        curves = self.curves(self.unit_weights)
        return {name: _precision_at(recalls, *curve) for name, curve in curves.items()}

    def compute(self, weights: np.ndarray) -> Metrics:
        areas = {name: 100 * self._area(*curve) for name, curve in self.curves(weights).items()}
        mean = sum(areas.values()) / len(areas) if areas else np.nan
        return {(f'{self.prefix}mAP',): mean} | {
            (f'{self.prefix}AP', name): areas.get(name, np.nan) for name in self.eval_set.classes
        }

    def protocol(self) -> dict[str, str]:
        rule = self.options.rule
        matching = 'COCO' if rule.second_choice else 'VOC'
        hit = f'IoU {rule.iou:g}, {matching} matching' if rule.iou else 'centre in the true box'
        return {f'{self.prefix}mAP': f'{self.options.interpolation}, {hit}, in percent'}

    def warnings(self) -> list[str]:
        silent = np.setdiff1d(self.eval_set.truth.labels, self.eval_set.predictions.labels)
        names = some_of(self.eval_set.classes[label] for label in silent)
        return [f'never predicted, and so counted in the mean with AP 0: {names}'] if names else []

    def _area(self, recall: np.ndarray, precision: np.ndarray) -> float:
        recalls = RECALLS[self.options.interpolation]
        if recalls is None:
            return float((np.diff(recall, prepend=0) * precision).sum())
        return float(_precision_at(recalls, recall, precision).mean())


def _precision_at(recalls: np.ndarray, recall: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Read a curve at the given recalls; past its end the precision is 0."""
    return np.append(precision, 0)[np.searchsorted(recall, recalls)]
