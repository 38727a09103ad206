"""A progress bar in place of the log."""

import logging
import sys

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.logging import MMLogger
from mmengine.runner import Runner
from tqdm import tqdm


def quiet_logs() -> None:
    """Keep all but warnings off the terminal; a log file still gets everything."""
    logger = MMLogger.get_current_instance()
    logger.addFilter(_is_news)
    for handler in logger.handlers:
        handler.setLevel(logging.INFO if isinstance(handler, logging.FileHandler) else 'WARNING')


def _is_news(record: logging.LogRecord) -> bool:
    return 'will be deprecated in future' not in record.getMessage()  # mmengine, about itself


@HOOKS.register_module()
class ProgressHook(Hook):
    """Shows the steps done and the time left; twice a minute where the output is a file."""

    priority = 'LOWEST'

    def before_run(self, runner: Runner) -> None:
        quiet_logs()

    def before_train(self, runner: Runner) -> None:
        self.bar = tqdm(
            desc='Training',
            total=runner.max_iters,
            initial=runner.iter,
            unit='step',
            smoothing=0.02,
            mininterval=0.2 if sys.stderr.isatty() else 30,
            maxinterval=60,
            disable=runner.rank > 0,
        )

    def after_train_iter(self, runner: Runner, *args: object, **kwargs: object) -> None:
        self.bar.update()

    def after_train(self, runner: Runner) -> None:
        self.bar.close()
