"""All the boxes of a data set, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Boxes:
    images: np.ndarray  # positions in the list of images
    labels: np.ndarray  # positions in the list of classes
    corners: np.ndarray  # (n, 4): x1, y1, x2, y2
    scores: np.ndarray  # NaN for a true box that has none
    ignored: np.ndarray  # crowds and other regions that are neither object nor background

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: np.ndarray) -> 'Boxes':
        # `take` is several times faster than indexing for the corners, but it wants positions.
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Boxes(*(column.take(rows, axis=0) for column in vars(self).values()))

    @staticmethod
    def concatenate(parts: Sequence['Boxes']) -> 'Boxes':
        return Boxes(*map(np.concatenate, zip(*(vars(part).values() for part in parts))))

    @property
    def sizes(self) -> np.ndarray:
        return self.corners[:, 2:] - self.corners[:, :2]

    def relabelled(self, new_labels: np.ndarray) -> 'Boxes':
        """Turn label `i` into `new_labels[i]`, and drop the boxes for which that is -1."""
        labels = new_labels[self.labels]
        boxes = replace(self, labels=labels)
        return boxes[labels >= 0] if (labels < 0).any() else boxes

    def clipped(self, image_sizes: np.ndarray) -> 'Boxes':
        """Cut each box to its image, given a width and height for every image."""
        return replace(self, corners=self.corners.clip(0, np.tile(image_sizes[self.images], 2)))
