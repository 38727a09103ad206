"""Telling when two class names, or two file names, mean the same thing."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mmsfdaca.errors import InputError, some_of

Parts = tuple[str, ...]  # of a path


def class_key(name: str) -> str:
    return unicodedata.normalize('NFC', name).strip().casefold()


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


def locate_files(names: Sequence[str], annotated: Sequence[str]) -> list[int]:
    """The position of each file name among the annotated ones, or -1.

    The two may start from different folders, so one path need only end with the other.
    """
    whole: dict[Parts, list[int]] = defaultdict(list)
    endings: dict[Parts, list[int]] = defaultdict(list)
    for position, name in enumerate(annotated):
        for depth, ending in enumerate(_endings(name)):
            (endings if depth else whole)[ending].append(position)

    positions = []
    claims: dict[int, str] = {}
    for name in names:
        own = _endings(name) or [()]
        shorter = next((whole[ending] for ending in own[1:] if ending in whole), [])
        found = whole.get(own[0]) or endings.get(own[0], []) + shorter
        if len(found) > 1:
            options = some_of(annotated[position] for position in found)
            raise InputError(f'results for {name} are ambiguous: it could be any of {options}')
        if found and _endings(rival := claims.setdefault(found[0], name)) != own:
            raise InputError(
                f'results for {rival} and {name} are ambiguous: both fit {annotated[found[0]]}'
            )
        positions.append(found[0] if found else -1)
    return positions


def _endings(path: str) -> list[Parts]:
    """`a/b/c`, `b/c` and `c`. macOS spells accents in another normal form than the rest."""
    parts = unicodedata.normalize('NFC', path).replace('\\', '/').split('/')
    parts = [part for part in parts if part not in ('', '.')]
    return [tuple(parts[start:]) for start in range(len(parts))]
