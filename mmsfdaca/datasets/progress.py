"""Progress and the time left: a bar on a terminal, and otherwise a line now and then."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from operator import length_hint
from time import monotonic

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeRemainingColumn,
)

from mmsfdaca.compat.launchers import is_first_process
from mmsfdaca.errors import one_line

BETWEEN_UPDATES, FIRST_LINE, BETWEEN_LINES = 0.1, 5, 30  # seconds
_console = Console(stderr=True, emoji=False)  # one for all, so that bars can nest


class ProgressBars(Progress):
    """Of a launcher's processes, only the first shows anything."""

    def __init__(self) -> None:
        label = TextColumn('{task.description}', markup=False)
        columns = label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
        is_first = is_first_process('pytorch')
        has_bars = is_first and _console.is_terminal
        super().__init__(*columns, console=_console, transient=True, disable=not has_bars)
        self.has_lines = is_first and not has_bars
        self.next_line: float = FIRST_LINE

    def advance(self, task_id: TaskID, advance: float = 1) -> None:
        super().advance(task_id, advance)
        task = self.tasks[task_id]
        seconds = task.elapsed or 0
        if self.has_lines and seconds >= self.next_line and not task.finished:
            self.next_line = seconds + BETWEEN_LINES
            line = f'{task.description}: {task.completed:,.0f}'
            line += f' of {task.total:,.0f}' if task.total else ''
            line += f', {timedelta(seconds=left)} left' if (left := task.time_remaining) else ''
            self.console.out(one_line(line), highlight=False)


def with_progress[Item](
    items: Iterable[Item], label: str, total: int | None = None
) -> Iterator[Item]:
    with ProgressBars() as bars:
        task = bars.add_task(label, total=total or length_hint(items) or None)
        unshown, shown_at = 0, monotonic()
        for item in items:
            yield item
            unshown += 1
            if monotonic() - shown_at > BETWEEN_UPDATES:
                bars.advance(task, unshown)
                unshown, shown_at = 0, monotonic()
