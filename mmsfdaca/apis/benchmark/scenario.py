"""A scenario, and the resolved config of each run on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mmsfdaca.apis.benchmark.rows import adaptation, fine_tuning, is_approximate, plain, shipped
from mmsfdaca.apis.benchmark.runs import Run
from mmsfdaca.config import ADAPTER, load_config, shipped_configs, with_options
from mmsfdaca.errors import InputError

SCENARIOS = '_base_/scenarios'
SHARED_BASES = ('common', 'medical', 'mini')
SCHEDULE = ('train_cfg', 'optim_wrapper', 'param_scheduler')
TRAINING = (*SCHEDULE, 'train_dataloader', 'source_dataset')
NOT_FOR_THE_SOURCE = ('train_dataloader.batch_size', 'default_hooks', 'randomness')
VALIDATION = ('val_cfg', 'val_dataloader', 'val_evaluator')
TESTING = ('test_cfg', 'test_dataloader', 'test_evaluator')


@dataclass(frozen=True)
class Settings:
    """What the user changes in the runs of every scenario."""

    iters: int | None
    curve: int | None
    options: dict
    source_options: dict


def scenario_names() -> list[str]:
    names = (path.stem for path in (shipped_configs() / SCENARIOS).glob('*.py'))
    return sorted(name for name in names if name not in SHARED_BASES)


class Scenario:
    """A shipped scenario or a file like one. `checkpoint` takes the place of its source model."""

    def __init__(self, name: str, settings: Settings, checkpoint: str | None) -> None:
        self.name, self.settings = name, settings
        self.config = _load(name)
        given = checkpoint or settings.options.get('load_from')
        self.checkpoint = given or self.config.get('load_from')
        self.source = None
        if not given and (twin := shipped('source', name)):
            config = self._configured(load_config(twin), *SCHEDULE, *NOT_FOR_THE_SOURCE)
            config = with_options(config, settings.source_options)
            self.source = Run(name, 'source model', None, _without(config, *TESTING, 'note'))
        elif not self.checkpoint:
            raise InputError(f'{name} has no source detector: set load_from, or pass --checkpoints')

    def runs(self, row: str, seeds: Sequence[int]) -> list[Run]:
        if row == 'source':
            config = _without(self._configured(plain(self.config)), *TRAINING)
            return [self._from_source(Run(self.name, row, None, config))]
        twin = shipped('oracle', self.name) if row == 'oracle' else None
        approximate = False
        if twin:
            config = load_config(twin)
        elif row == 'oracle':
            config = fine_tuning(self.name, self.config)
        else:
            config, approximate = adaptation(row, self.name, self.config), is_approximate(row)
        config = self._with_curve(self._configured(self._with_length(config), 'load_from'))
        seeded = {seed: with_options(config, {'randomness.seed': seed}) for seed in seeds}
        runs = [Run(self.name, row, seed, seeded[seed], approximate) for seed in seeded]
        return runs if twin else [self._from_source(run) for run in runs]

    def _from_source(self, run: Run) -> Run:
        run.source = self.source
        run.config['load_from'] = None if self.source else str(self.checkpoint)
        return run

    def _configured(self, config: dict, *untouched: str) -> dict:
        """Apply the options that concern this kind of run, and leave out validation."""
        adapts = config['model']['type'] == ADAPTER
        if not adapts:
            untouched += ('model', 'custom_hooks', 'train_dataloader.dataset')
        options = {}
        for key, value in self.settings.options.items():
            if key.removeprefix('model.').startswith('detector.'):
                inside = key.partition('detector.')[2]
                options[f'model.detector.{inside}' if adapts else f'model.{inside}'] = value
            elif not f'{key}.'.startswith(tuple(f'{start}.' for start in untouched)):
                options[key] = value
        return _without(with_options(config, options), *VALIDATION, 'work_dir', 'resume')

    def _with_length(self, config: dict) -> dict:
        if not (iters := self.settings.iters):
            return config
        epochs = self.config['train_cfg'].get('max_epochs', 1)
        length = dict(max_iters=iters, epoch_length=max(1, round(iters / epochs)))
        return dict(config, train_cfg=dict(type='ResumableTrainLoop', **length))

    def _with_curve(self, config: dict) -> dict:
        if not self.settings.curve:
            return config
        hook = dict(type='ScoreCurveHook', interval=self.settings.curve)
        return with_options(config, {'default_hooks.curve': hook})


def _load(name: str) -> dict:
    if name not in scenario_names() and not Path(name).is_file():
        raise InputError(
            f'{name} is no file and no shipped scenario ({", ".join(scenario_names())})'
        )
    config = load_config(shipped(SCENARIOS, name) or name)
    present = {key.replace('model', 'detector') for key, value in config.items() if value}
    for key in ('detector', 'train_dataloader', 'train_cfg', 'test_dataloader', 'test_evaluator'):
        if key not in present:
            raise InputError(f'{name} is not a scenario: it has no {key}')
    return config


def _without(config: dict, *keys: str) -> dict:
    return {key: value for key, value in config.items() if key not in keys}
