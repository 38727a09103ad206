"""The rules by which one candidate wins."""

from dataclasses import dataclass

import numpy as np

SOURCE, STATISTICS, TRAINED = 'source', 'corrected statistics', 'trained'
# A student gains by suiting its own judge, even where it has learnt nothing: 3.7 points of
# agreement for a weak detector on its own domain. A strong one has less room to gain in.
HEAD_START, SHARE_OF_ROOM = 4, 0.2
MARGIN = 3  # points
DOUBT = 0.1  # the share of the resamples in which a winner may fall short of the margin
# Of the source's agreement with the teacher alone. A student that has gone astray still agrees
# with itself, which can be enough to lead on the pseudo-labels of both.
FAITHFUL = 0.8


@dataclass
class Candidate:
    """Weights that could be handed over, and their `Agreement` on the held-out images."""

    name: str
    score: float
    resampled: np.ndarray  # the score on each resample of the images
    tight: float  # its mean over COCO's IoU thresholds, which loose boxes lower
    with_teacher: float  # the score against the teacher's labels alone
    share: float = 1.0  # of the student's change that it keeps


def decide(source: Candidate, *changed: Candidate) -> tuple[str, str]:
    """The winner and why: of those that clearly beat the source, the best by the tight score."""
    bar = source.score + min(HEAD_START, SHARE_OF_ROOM * (100 - source.score))

    def is_clear(candidate: Candidate) -> bool:
        """A blend can do less harm, and so needs only its share of the margin."""
        lead = np.quantile(candidate.resampled - source.resampled, DOUBT)
        return candidate.score > bar and bool(lead > MARGIN * candidate.share)

    if not (clear := list(filter(is_clear, changed))):
        return SOURCE, (
            'on images that were not trained on, no change clearly agrees better with the '
            'pseudo-labels: there is no shift to undo, or too little evidence'
        )
    if not (sound := [own for own in clear if own.with_teacher >= FAITHFUL * source.with_teacher]):
        return SOURCE, "the trained weights strayed too far from the source's own findings"
    winner = max(sound, key=lambda own: own.tight)
    return winner.name, (
        f'on images that were not trained on, its agreement with the pseudo-labels is '
        f"{winner.score:.1f}, against the source's {source.score:.1f}"
    )
