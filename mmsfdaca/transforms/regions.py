"""Choosing the image region where the detector is most confident."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from mmdet.registry import TRANSFORMS

from mmsfdaca.errors import InputError, one_of
from mmsfdaca.transforms.base import SceneTransform
from mmsfdaca.transforms.geometry import Window, crop
from mmsfdaca.transforms.scene import Scene, select


def check_grid(grid: Sequence[int]) -> None:
    if len(grid) != 2 or not all(isinstance(count, int) and count > 0 for count in grid):
        raise InputError(f'grid must be (rows, columns), both whole and positive, not {grid}')


def grid_cells(width: int, height: int, grid: Sequence[int]) -> list[Window]:
    """The cells in DACA's order for ties: down the first column, up the second, and so on."""
    rows, columns = min(grid[0], height), min(grid[1], width)
    xs = [width * column // columns for column in range(columns + 1)]
    ys = [height * row // rows for row in range(rows + 1)]
    return [
        (xs[column], ys[row], xs[column + 1], ys[row + 1])
        for column in range(columns)
        for row in (reversed(range(rows)) if column % 2 else range(rows))
    ]


def centred_in(boxes: np.ndarray, cells: Sequence[Window]) -> np.ndarray:
    """(cells, boxes): whether a box's centre is inside a cell. One on a border is in neither."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    bounds = np.array(cells)[:, None]
    return ((centres > bounds[..., :2]) & (centres < bounds[..., 2:])).all(axis=2)


@TRANSFORMS.register_module()
@dataclass(eq=False)
class RegionConfidenceCrop(SceneTransform):
    """Crop the grid cell whose boxes have the highest mean score (SF-DACA, Eq. 1).

    Without `gt_scores` every box counts 1 and ties fall at random. Ignored boxes have no vote.
    """

    score_thr: float = 0  # boxes that do not score above this are dropped first
    grid: Sequence[int] = (2, 2)  # rows and columns
    # What becomes of the visible part of a box centred in another cell: 'drop' (the paper; it
    # then trains as background), 'keep' or 'ignore'.
    outsiders: str = 'drop'
    prob: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_grid(self.grid)
        one_of(('drop', 'keep', 'ignore'), 'outsiders', self.outsiders)

    def apply(self, scene: Scene) -> Scene:
        instances, ignored = scene.instances, scene.instances.ignored.numpy()
        cells = grid_cells(scene.width, scene.height, self.grid)
        if 'scores' in instances:
            scores = instances.scores.numpy()
            kept = (scores > self.score_thr) | ignored
        else:
            scores, kept = np.ones(len(ignored)), np.ones_like(ignored)
            np.random.shuffle(cells)
        members = centred_in(scene.boxes, cells)
        votes = members & kept & ~ignored
        totals = np.where(votes, scores, 0).sum(axis=1, dtype=float)
        best = (totals / votes.sum(axis=1).clip(min=1)).argmax()
        if self.outsiders == 'drop':
            kept &= members[best] | ignored
        elif self.outsiders == 'ignore':
            ignored = ~votes[best]
        return crop(Scene(scene.image, select(instances, kept, ignored=ignored)), cells[best])
