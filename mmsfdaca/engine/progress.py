"""A progress bar in place of the log."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from mmengine.hooks import Hook
from mmengine.logging import MMLogger
from mmengine.runner import Runner
from rich.progress import Progress

from mmsfdaca.datasets.progress import progress_bars

SECONDS_BETWEEN_LINES = 30


def quiet_logs() -> None:
    """Keep all but warnings off the terminal; a log file still gets everything."""
    logger = MMLogger.get_current_instance()
    logger.addFilter(_is_news)
    for handler in logger.handlers:
        handler.setLevel(logging.INFO if isinstance(handler, logging.FileHandler) else 'WARNING')


def _is_news(record: logging.LogRecord) -> bool:
    return 'will be deprecated in future' not in record.getMessage()  # mmengine, about itself


@contextmanager
def showing_progress(runner: Runner) -> Iterator[None]:
    """Show the steps done and the time left; twice a minute where the output is a file."""
    quiet_logs()
    with progress_bars() as bars:
        runner.register_hook(_ProgressHook(bars), 'LOWEST')
        yield


class _ProgressHook(Hook):
    def __init__(self, bars: Progress) -> None:
        self.bars, self.last_line = bars, time.monotonic()

    def before_train(self, runner: Runner) -> None:
        self.task = self.bars.add_task('Training', total=runner.max_iters, completed=runner.iter)

    def after_train_iter(self, runner: Runner, *args: object, **kwargs: object) -> None:
        self.bars.advance(self.task)
        if self.bars.disable and time.monotonic() - self.last_line > SECONDS_BETWEEN_LINES:
            self.bars.console.print(self.bars.get_renderable())
            self.last_line = time.monotonic()
