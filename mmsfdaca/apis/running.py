"""From a config to a runner, with mistakes in the config told in one line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from mmdet.registry import RUNNERS
from mmengine.config import Config
from mmengine.runner import Runner

import mmsfdaca.register  # noqa: F401
from mmsfdaca.config import config_text
from mmsfdaca.errors import InputError

MISTAKE = re.compile(r'unexpected keyword argument|missing \d+ required|is not in the .* registry')


class _QuickConfig(Config):
    """The runner formats its config four times before the first step."""

    @property
    def pretty_text(self) -> str:
        return config_text(self.to_dict())


def build_runner(config: dict, filename: str = 'config.py') -> Runner:
    config = {'runner_type': 'SafeRunner', **config}
    return RUNNERS.build(_QuickConfig(config, config_text(config), filename))


def with_progress_bar(config: dict) -> dict:
    """The same run, showing a progress bar and warnings in place of its log."""
    hooks = dict(config['default_hooks'], progress=dict(type='ProgressHook'))
    return dict(config, default_hooks=hooks, log_level='WARNING')


@contextmanager
def config_mistakes() -> Iterator[None]:
    """A misspelt key or type shows only when its component is built, deep in a traceback."""
    try:
        yield
    except (TypeError, KeyError) as error:
        if not MISTAKE.search(message := str(error.args[0] if error.args else '')):
            raise
        raise InputError(f'the config is wrong: {message.split(". Please")[0]}') from error
