"""From a config to a runner, with mistakes in the config told in one line."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from traceback import walk_tb

from mmdet.registry import RUNNERS
from mmengine.config import Config
from mmengine.registry import build_from_cfg
from mmengine.runner import Runner

import mmsfdaca.register  # noqa: F401
from mmsfdaca.compat.devices import using_device
from mmsfdaca.config import config_text
from mmsfdaca.errors import InputError

MISTAKE = re.compile(
    r"unexpected keyword argument '(?P<key>\w+)'|missing \d+ required|is not in the .* registry"
)


class _QuickConfig(Config):
    """The runner formats its config four times before the first step."""

    @property
    def pretty_text(self) -> str:
        return config_text(self.to_dict())


def build_runner(config: dict, filename: str = 'config.py') -> Runner:
    config = {'runner_type': 'SafeRunner', **config}
    return RUNNERS.build(_QuickConfig(config, config_text(config), filename))


def runs_a_model[**P, T](command: Callable[P, T]) -> Callable[P, T]:
    """Run a command on the device that its keyword argument `device` names."""

    @wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        with using_device(kwargs.get('device')), config_mistakes():  # type: ignore[arg-type]
            return command(*args, **kwargs)

    return run


@contextmanager
def config_mistakes() -> Iterator[None]:
    """A misspelt key or type shows only when its component is built, deep in a traceback."""
    try:
        yield
    except (TypeError, KeyError) as error:
        if not _is_the_configs_fault(error):
            raise
        raise InputError(f'the config is wrong: {error.args[0].split(". Please")[0]}') from error


def _is_the_configs_fault(error: Exception) -> bool:
    """The same words from any call but a registry's mean a bug, which must keep its traceback."""
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    builds = [frame for frame in frames if frame.f_code is build_from_cfg.__code__]
    if not builds or not (found := MISTAKE.search(str(error))):
        return False
    # A key may be passed on to a base class before it is refused.
    return found['key'] in builds[-1].f_locals['cfg'] if found['key'] else frames[-1] is builds[-1]
