"""FROC: the share of lesions found, against the false positives per image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmsfdaca.errors import InputError, some_of
from mmsfdaca.evaluation.eval_set import EvalSet
from mmsfdaca.evaluation.matching import HitRule, match
from mmsfdaca.evaluation.measure import Measure, Metrics, Sweep, ratio

RATES = (0.05, 0.3, 0.5, 1.0)


@dataclass(frozen=True)
class FROCOptions:
    rates: Sequence[float] = RATES
    repeats_false: bool = False
    linear: bool = False

    def __post_init__(self) -> None:
        if not len(self.rates) or not all(0 <= rate < np.inf for rate in self.rates):
            raise InputError(
                f'rates are false positives per image, 0 or more; got [{some_of(self.rates)}]'
            )


class FROC(Measure):
    """Hits follow the centre rule within each class; the classes then share one curve."""

    def __init__(self, eval_set: EvalSet, options: FROCOptions) -> None:
        super().__init__(eval_set)
        self.options = options
        self.rates = {str(float(rate)): rate for rate in sorted(options.rates)}
        self.matches = matches = match(eval_set, HitRule())
        self.sweep = Sweep(eval_set.predictions.scores)
        self._false = ~matches.true & ~matches.ignored & (options.repeats_false | ~matches.repeat)

    def curve(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """False positives per image, and sensitivity, at each of `sweep.thresholds`."""
        counts = weights[self.eval_set.predictions.images]
        lesions = weights[self.eval_set.truth.images].sum()
        return (
            self.sweep.totals(counts * self._false) / weights.sum(),
            ratio(self.sweep.totals(counts * self.matches.true), lesions),
        )

    def compute(self, weights: np.ndarray) -> Metrics:
        false_rates, sensitivity = self.curve(weights)
        if self.options.linear:
            values = np.interp(list(self.rates.values()), false_rates, sensitivity)
        else:
            values = sensitivity[self._last_within(false_rates)]
        return {('sensitivity', key): value for key, value in zip(self.rates, values)}

    def operating_points(self) -> Metrics:
        """The lowest score that keeps within each rate; undefined if the top score does not."""
        thresholds = self.sweep.thresholds[self._last_within(self.curve(self.unit_weights)[0])]
        thresholds[np.isinf(thresholds)] = np.nan if len(self.eval_set.predictions) else 0
        return {('threshold', key): value for key, value in zip(self.rates, thresholds)}

    def protocol(self) -> dict[str, str]:
        repeats = 'are false' if self.options.repeats_false else 'are neither true nor false'
        value = 'interpolated linearly at' if self.options.linear else 'the best at or below'
        rate = 'the false positives per image (FPI)'
        return {'sensitivity': f'{value} {rate}; centre in the true box; repeat hits {repeats}'}

    def warnings(self) -> list[str]:
        predictions, end = self.eval_set.predictions, self.curve(self.unit_weights)[0][-1]
        beyond = [key for key, rate in self.rates.items() if rate > end]
        if not beyond:
            return []
        return [
            f'the FROC curve ends at {end:.3g} false positives per image, so the sensitivity at '
            f"{some_of(beyond)} is a lower bound: the detector's score cut or box cap ended it "
            f'(lowest score {predictions.scores[-1]:.3g}, '
            f'most boxes in an image {np.bincount(predictions.images).max()})'
        ]

    def _last_within(self, false_rates: np.ndarray) -> np.ndarray:
        return np.searchsorted(false_rates, list(self.rates.values()), 'right') - 1
