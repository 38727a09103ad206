"""Importing this module registers every component with MMDetection."""

from importlib import import_module
from pkgutil import walk_packages

for name in ('transforms', 'detectors', 'models', 'engine', 'methods'):
    package = import_module(f'mmsfdaca.{name}')
    for module in walk_packages(package.__path__, f'{package.__name__}.'):
        import_module(module.name)

for name in ('labeled', 'loading', 'unlabeled'):
    import_module(f'mmsfdaca.datasets.{name}')
import_module('mmsfdaca.evaluation.metrics')
