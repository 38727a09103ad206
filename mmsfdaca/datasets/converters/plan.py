"""What a converter finds in a download, before any image is opened."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

Size = tuple[int, int]
"""Width and height."""


class Box(NamedTuple):
    """Edges in pixels from the top left corner: the first pixel spans 0 to 1."""

    name: str
    x1: float
    y1: float
    x2: float
    y2: float
    crowd: bool = False

    @classmethod
    def around(cls, name: str, points: Iterable[Sequence[float]]) -> 'Box':
        xs, ys = zip(*points)
        return cls(name, min(xs), min(ys), max(xs), max(ys))

    def scaled(self, x: float, y: float) -> 'Box':
        return self._replace(x1=self.x1 * x, y1=self.y1 * y, x2=self.x2 * x, y2=self.y2 * y)


class Labels(NamedTuple):
    """An image's boxes.

    `drawn_on` is the image size that the label file states, to be checked against the image.
    `remarks` are oddities to tell the user, who is shown each once with the images it concerns.
    """

    boxes: Sequence[Box] = ()
    drawn_on: Size | None = None
    remarks: Sequence[str] = ()


class Sample(NamedTuple):
    """An image and its labels, or a function from its size to its labels, to run in a worker.

    A DICOM image is saved as PNG, under `public_name` if it has one and otherwise its number.
    """

    image: Path
    labels: Labels | Callable[[Size], Labels] = Labels()
    patient: str | None = None
    public_name: str | None = None


@dataclass
class Plan:
    """A whole dataset.

    Attributes:
        classes: In the order of their ids; boxes of other names are left out. None keeps all.
        published: For each split, the published number of `images` and of boxes of each class.
        info: What the files record under `info`.
        notes: Messages for the user.
    """

    name: str
    classes: Sequence[str] | None
    splits: dict[str, list[Sample]]
    published: Mapping[str, Mapping[str, int | str]] = field(default_factory=dict)
    info: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def png_folder(self) -> str:
        return f'{self.name}_images'

    def file_of(self, split: str) -> str:
        return f'{self.name}_{split}.json'
