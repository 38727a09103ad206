"""Reading JSON, and writing files so that nothing is lost."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmsfdaca.errors import InputError

PathLike = str | os.PathLike[str]


def read_json(path: PathLike) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f'cannot read {path}: {error.strerror}') from error
    except ValueError as error:
        raise InputError(f'{path} is not valid JSON: {error}') from error


def write_json(path: PathLike, content: Any, indent: int | None = None) -> None:
    write_text(path, json.dumps(content, indent=indent, allow_nan=False))


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding='utf-8')


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft path that becomes `path` only once it is whole and on the disk."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f'.draft-{path.name}')
    try:
        yield draft
        with draft.open('rb+') as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def refuse_to_overwrite(*paths: PathLike | None, overwrite: bool = False) -> None:
    for path in paths:
        if path and Path(path).exists() and not overwrite:
            raise InputError(f'{path} already exists; choose another path or pass --overwrite')


def protect_inputs(inputs: Iterable[PathLike | None], outputs: Iterable[PathLike | None]) -> None:
    """Not even `--overwrite` lets a command write over what it reads, or one path twice."""
    taken = {Path(path).resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if Path(path).resolve() in taken:
            raise InputError(f'{path} is an input or another output; choose another path')
        taken.add(Path(path).resolve())
