"""Is there anything to find in this image, or this patient? ROC AUC and F1."""

from dataclasses import dataclass

import numpy as np

from mmsfdaca.errors import InputError, one_of, some_of
from mmsfdaca.evaluation.eval_set import EvalSet
from mmsfdaca.evaluation.groups import GROUP_FIELDS, Groups, group_images
from mmsfdaca.evaluation.measure import Measure, Metrics, Sweep, ratio


@dataclass(frozen=True)
class ClassificationOptions:
    f1_threshold: float = 0.5
    per: str = 'image'
    group_by: str | None = None

    def __post_init__(self) -> None:
        one_of(('image', 'patient'), 'per', self.per)
        if not np.isfinite(self.f1_threshold):
            raise InputError(f'the F1 threshold must be a finite score, not {self.f1_threshold}')

    def cases(self, images: list[dict]) -> Groups:
        if self.per == 'image':
            return Groups(None, np.arange(len(images)))
        groups = group_images(images, self.group_by)
        if not groups.field:
            raise InputError(
                'scoring per patient needs an annotation file whose images name one, in a field '
                f'such as {some_of(GROUP_FIELDS[:2])}'
            )
        return groups


class Classification(Measure):
    """A case is positive if it has a true box. Its score is that of its highest prediction."""

    def __init__(self, eval_set: EvalSet, options: ClassificationOptions) -> None:
        super().__init__(eval_set)
        self.options = options
        self.cases = cases = options.cases(eval_set.images)
        scores, found = np.full(len(cases), -np.inf), eval_set.predictions
        np.maximum.at(scores, cases.of_image[found.images], found.scores)
        order = np.argsort(-scores)
        self.sweep = Sweep(scores[order])
        self._positive = np.isin(order, cases.of_image[eval_set.truth.images])
        # The images of a case are drawn together, so any one of them has the case's weight.
        self._images = np.unique(cases.of_image, return_index=True)[1][order]

    def curve(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The false and true positive rates at each of `sweep.thresholds`."""
        false, true = self._counts(weights)
        return ratio(false, false[-1]), ratio(true, true[-1])

    def compute(self, weights: np.ndarray) -> Metrics:
        if not len(self.eval_set.predictions):
            return {('F1',): 0, ('AUC',): 0}
        false_rate, true_rate = self.curve(weights)
        area = (np.diff(false_rate) * (true_rate[1:] + true_rate[:-1])).sum() / 2
        last = np.count_nonzero(self.sweep.thresholds >= self.options.f1_threshold) - 1
        return {('F1',): self._f1(weights)[last], ('AUC',): area}

    def operating_points(self) -> Metrics:
        # No threshold calls a case with no prediction positive.
        real = np.isfinite(self.sweep.thresholds)
        points = zip(self._f1(self.unit_weights)[real], self.sweep.thresholds[real])
        best, threshold = max(points, default=(0, 0))
        return {('tuned_F1',): best, ('tuned_F1_threshold',): threshold}

    def protocol(self) -> dict[str, str]:
        per = f'per {self.cases.unit}'
        return {
            'F1': f'{per}, positive from a box score of {self.options.f1_threshold:g}',
            'AUC': f'{per}, from the highest box score',
            'tuned_F1': 'optimistic, since the threshold was chosen by these labels',
        }

    def warnings(self) -> list[str]:
        if self._positive.all():
            return [f'AUC is undefined: every {self.cases.unit} has a true box']
        return []

    def _counts(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        counts, totals = weights[self._images], self.sweep.totals
        return totals(counts * ~self._positive), totals(counts * self._positive)

    def _f1(self, weights: np.ndarray) -> np.ndarray:
        false, true = self._counts(weights)
        return 2 * true / (true + false + true[-1]) if true[-1] else np.full(len(true), np.nan)
