"""Reading label files that are lines or tables, with errors that name the place."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mmsfdaca.errors import InputError

_SEPARATORS = ',;\t|'


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding='utf-8-sig')
    except OSError as error:
        raise InputError(f'cannot read {path}: {error.strerror}') from error
    except UnicodeDecodeError as error:
        raise InputError(f'{path} is not UTF-8 text; save it as UTF-8') from error


def read_lines(path: Path) -> list[tuple[str, str]]:
    """Each line that is not blank, after its place for use in messages."""
    lines = enumerate(read_text(path).splitlines(), start=1)
    return [(f'{path}, line {number}', line.strip()) for number, line in lines if line.strip()]


def read_table(path: Path, *columns: str | Sequence[str]) -> list[tuple[str, dict[str, str]]]:
    """Each row that is not blank, after its place, keyed by `column_key` of its column's name.

    The header is the first line that has `columns` under one of the usual separators, so that a
    title may come before it. A column given as several names needs one of them.
    """
    choices = [[column] if isinstance(column, str) else column for column in columns]
    lines = io.StringIO(read_text(path)).readlines()
    for start, line in enumerate(lines):
        for separator in _SEPARATORS:
            header = [column_key(name) for name in line.split(separator)]
            if all(any(name in header for name in names) for names in choices):
                with parsing(path):
                    return list(_rows(path, lines[start:], start, separator))
    wanted = '; '.join(' or '.join(names) for names in choices)
    raise InputError(f'{path} has no header line with the columns: {wanted}')


def _rows(
    path: Path, lines: list[str], lines_above: int, separator: str
) -> Iterator[tuple[str, dict[str, str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    header = [column_key(name) for name in next(reader)]
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f'{path} has more than one column {twice[0]}')
    for row in reader:
        place = f'{path}, line {lines_above + reader.line_num}'
        cells = [cell.strip() for cell in row]
        if any(cells[len(header) :]):
            raise InputError(f'{place} has {len(cells)} cells under {len(header)} column names')
        if any(cells):
            yield place, dict(zip(header, cells + [''] * len(header)))


def column_key(name: str) -> str:
    """`File Name`, `file_name` and `filename` are one column."""
    return re.sub(r'[\W_]', '', name.lower())


def number(text: str, place: object) -> float:
    """Parse a finite number. A decimal comma is fine unless it could be a thousands separator."""
    if re.fullmatch(r'-?[1-9]\d{0,2},\d{3}', text):
        raise InputError(f'{place}: {text!r} is ambiguous; write it without a comma')
    try:
        value = float(text.replace(',', '.'))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f'{place}: expected a number, found {text!r}')
    return value


@contextmanager
def parsing(place: object) -> Iterator[None]:
    """Blame a label file for what goes wrong while it is parsed and its fields are picked out."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f'{place} lacks the field {error}') from error
    except Exception as error:  # each format's parser has errors of its own
        reason = ' '.join(str(error).split())
        raise InputError(f'{place} is not in the expected form: {reason}') from error
