"""Progress bars, which show on a terminal and leave nothing in a log file."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

Item = TypeVar('Item')
_console = Console(stderr=True, emoji=False)  # one for all, so that bars can nest


def progress_bars() -> Progress:
    label = TextColumn('{task.description}', markup=False)
    columns = label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    return Progress(*columns, console=_console, transient=True, disable=not _console.is_terminal)


def with_progress(items: Iterable[Item], label: str, total: int | None) -> Iterator[Item]:
    with progress_bars() as bars:
        yield from bars.track(items, total, description=label)
