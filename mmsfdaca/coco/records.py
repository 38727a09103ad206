"""A JSON list of objects, read a field at a time, with errors that name the entry."""

import reprlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from mmsfdaca.errors import InputError, some_of


def id_key(value: object) -> str:
    """One spelling for an id, which tools write as 7, 7.0, "7" or "007"."""
    text = str(value).strip().removesuffix('.0')
    return str(int(text)) if text.isdecimal() else text


class Records:
    def __init__(self, entries: Any, where: str) -> None:
        if not isinstance(entries, list) or not all(isinstance(one, dict) for one in entries):
            raise InputError(f'{where} must be a list of objects')
        self.entries: list[dict] = entries
        self.where = where

    def has(self, field: str) -> bool:
        return any(field in entry for entry in self.entries)

    def column(self, field: str, default: Any = None) -> list:
        """The field of every entry; without a default it is required."""
        values = [entry.get(field) for entry in self.entries]
        if default is not None:
            return [default if value is None else value for value in values]
        if None in values:
            raise InputError(f'{self.where}: entry {values.index(None) + 1} has no "{field}"')
        return values

    def ids(self) -> dict[str, int]:
        """The position of each entry, by the `id_key` of its id."""
        ids = [id_key(value) for value in self.column('id')]
        if repeated := [key for key, count in Counter(ids).items() if count > 1]:
            raise InputError(f'{self.where} uses an id more than once: {some_of(repeated)}')
        return {key: position for position, key in enumerate(ids)}

    def positions(self, field: str, locate: Callable[[list[str]], Sequence[int]]) -> np.ndarray:
        """Look a field up in some list. `locate` sees each distinct value once, as text."""
        values = list(map(str, self.column(field)))
        distinct = list(dict.fromkeys(values))
        found = dict(zip(distinct, locate(distinct)))
        return np.fromiter(map(found.__getitem__, values), int, len(values))

    def numbers(self, field: str, default: float | None = None, count: int = 1) -> np.ndarray:
        """A finite number from each entry, or a row of `count` of them."""
        values = self.column(field, default)
        shape = (count,) if count > 1 else ()
        numbers = _finite(values, (len(values), *shape)) if values else np.empty((0, *shape))
        if numbers is None:
            row = next(row for row, value in enumerate(values) if _finite(value, shape) is None)
            self.refuse(row, field, f'{count} finite numbers' if shape else 'a finite number')
        return numbers

    def corners(self) -> np.ndarray:
        boxes = self.numbers('bbox', count=4)
        for row in np.flatnonzero((boxes[:, 2:] < 0).any(axis=1)).tolist():
            self.refuse(row, 'bbox', '[x, y, width, height] with no negative size')
        boxes[:, 2:] += boxes[:, :2]
        return boxes

    def refuse(self, row: int, field: str, expected: str) -> NoReturn:
        value = reprlib.repr(self.entries[row][field])
        raise InputError(f'{self.where}: "{field}" of entry {row + 1} is {value}, not {expected}')


def _finite(values: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    try:
        numbers = np.array(values, dtype=float)
    except (TypeError, ValueError, OverflowError):
        return None
    return numbers if numbers.shape == shape and np.isfinite(numbers).all() else None
