"""Importing this module registers every component with MMDetection."""

from importlib import import_module

MODULES = (
    'transforms',
    'datasets.labeled',
    'datasets.loading',
    'datasets.unlabeled',
    'models.labelers',
    'models.terms.self_training',
    'models.vgg',
    'evaluation.dump',
    'evaluation.metrics',
    'engine.loops',
    'engine.runner',
    'engine.teacher',
)

for name in MODULES:
    import_module(f'mmsfdaca.{name}')
