"""95% percentile intervals, from drawing patients, clips or images with replacement."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mmsfdaca.evaluation.groups import Groups
from mmsfdaca.evaluation.measure import Measure, Metrics

FEWEST_GROUPS = 10


@dataclass(frozen=True)
class Bootstrap:
    """Every run gets the same draws, so that subtracting two runs gives a paired difference."""

    groups: Groups
    draws: int
    seed: int
    track: Callable[[range], Iterable] = iter  # may wrap the loop in a progress bar

    def sample(self, measures: Sequence[Measure]) -> dict[tuple[str, ...], np.ndarray]:
        """The value of every metric in every draw. A single group would make all draws alike."""
        if len(self.groups) == 1:
            return {}
        random, size = np.random.default_rng(self.seed), len(self.groups)
        rows: list[Metrics] = []
        for _ in self.track(range(self.draws)):
            times_drawn = np.bincount(random.integers(size, size=size), minlength=size)
            weights = times_drawn[self.groups.of_image].astype(float)
            rows.append(dict(pair for one in measures for pair in one.compute(weights).items()))
        return {key: np.array([row[key] for row in rows]) for key in rows[0]}

    def protocol(self) -> str:
        if len(self.groups) == 1:
            return 'none'
        return (
            f'95% percentile bootstrap, {self.draws} draws of {len(self.groups)} '
            f'by {self.groups.unit}, seed {self.seed}'
        )

    def warnings(self) -> list[str]:
        if len(self.groups) == 1:
            return [
                f'there is no interval: all the images belong to one {self.groups.unit}, and one '
                'group cannot show how the metrics vary'
            ]
        if len(self.groups) >= FEWEST_GROUPS:
            return []
        return [
            f'the intervals are likely to be too narrow: drawing by {self.groups.unit} '
            f'leaves only {len(self.groups)} to draw from'
        ]


def interval(draws: np.ndarray) -> list[float] | None:
    """Draws that leave the metric undefined, such as those that miss a rare class, are skipped."""
    defined = draws[~np.isnan(draws)]
    return np.percentile(defined, [2.5, 97.5]).tolist() if len(defined) else None
