"""Telling when two class names mean the same thing."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mmsfdaca.errors import InputError, some_of


def class_key(name: str) -> str:
    return unicodedata.normalize('NFKC', name).strip().casefold()


def distinct_classes(names: Iterable[str]) -> list[str]:
    """Each class once, in its first spelling."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(class_key(name), name.strip())
    return list(spellings.values())


def locate_classes(names: Iterable[str], classes: Sequence[str]) -> np.ndarray:
    """The position of each name in `classes`, or -1."""
    positions = {class_key(name): position for position, name in enumerate(classes)}
    return np.array([positions.get(class_key(name), -1) for name in names], dtype=int)


def rename_classes(names: Iterable[str], class_map: Mapping[str, str]) -> list[str]:
    new_names = {class_key(old): new for old, new in class_map.items()}
    return [new_names.get(class_key(name), name) for name in names]


def classes_in_common(model: Sequence[str], annotated: Sequence[str], source: str) -> list[str]:
    """The model's classes that are annotated; having none is an error."""
    common = [name for name, at in zip(model, locate_classes(model, annotated)) if at >= 0]
    if not common:
        raise InputError(
            f"none of the model's classes ({some_of(model)}) is among those of {source} "
            f'({some_of(annotated) or "it has none"}); a class map can join different names'
        )
    return common
