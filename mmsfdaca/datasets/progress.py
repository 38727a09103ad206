"""A progress bar for long reads."""

from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import track

Item = TypeVar('Item')


def with_progress(items: Iterable[Item], label: str, total: int | None) -> Iterable[Item]:
    """Yield the items, showing a bar on a terminal and nothing in a log file."""
    console = Console(stderr=True, emoji=False)
    return track(
        items,
        escape(label),
        total,
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
