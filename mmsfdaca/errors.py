"""The error that commands show as one line, with no traceback."""

import re
from collections.abc import Collection, Iterable


class InputError(ValueError):
    """Something that the user gave us cannot be used; the message names the cause."""


def some_of(names: Iterable[object], limit: int = 5) -> str:
    """List the first few names for a message, and count the rest."""
    texts = [str(name) for name in names]
    rest = f' and {len(texts) - limit} more' if len(texts) > limit else ''
    return ', '.join(texts[:limit]) + rest


def one_of(choices: Collection[str], name: str, value: str) -> str:
    """The value of the option `name`, unless it is none of its choices."""
    if value not in choices:
        *others, last = map(repr, choices)
        raise InputError(f'{name} must be {", ".join(others)} or {last}, not {value!r}')
    return value


def one_line(text: str) -> str:
    """Blank control characters and undecodable bytes, which would break a table or a terminal."""
    return re.sub(r'[\x00-\x1f\x7f-\x9f\ud800-\udfff]', ' ', text)


class Diverged(InputError):
    """Training has left the finite numbers. No teacher or checkpoint has seen the damage."""

    def __init__(self, sign: str, step: int) -> None:
        super().__init__(f'training diverged at step {step}: {sign}. Lower the learning rate')
