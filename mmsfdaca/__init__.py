"""Source-free domain adaptation for object detectors, on MMDetection.

Importing this package registers its components with MMDetection. It loads no torch by itself:
in a program that has not imported mmengine yet, registration waits until it is needed.
"""

import sys
from importlib import import_module
from typing import Any

from mmsfdaca import compat

__version__ = '0.8.0'

_COMMANDS = ('adapt', 'adapt_model', 'convert', 'evaluate', 'export', 'pick', 'predict')


def __getattr__(name: str) -> Any:
    if name == 'benchmark':
        return import_module('mmsfdaca.benchmark')  # a package that can be called
    if name in _COMMANDS:
        return getattr(import_module(f'mmsfdaca.apis.{name}'), name)
    raise AttributeError(f'module {__name__!r} has no attribute {name!r}')


compat.install()
if 'mmengine' in sys.modules:
    import_module('mmsfdaca.register')
