"""Mistakes that are found before the first run."""

from collections.abc import Sequence
from pathlib import Path

from mmdet.registry import HOOKS, MODELS

from mmsfdaca.apis.identity import data_files, datasets_of
from mmsfdaca.benchmark.runs import Run
from mmsfdaca.config.loading import files_named
from mmsfdaca.errors import InputError, some_of
from mmsfdaca.files import protect_inputs


def check_arguments(
    scenarios: list, checkpoints: list, rows: list, seeds: Sequence[int], numbers: dict
) -> None:
    if not (scenarios and rows and seeds):
        raise InputError('a benchmark needs at least one scenario, one recipe and one seed')
    if len(set(scenarios)) < len(scenarios):
        raise InputError(f'a scenario is named twice: {some_of(scenarios, 20)}')
    if checkpoints and len(checkpoints) != len(scenarios):
        raise InputError(f'--checkpoints takes one file for each of: {some_of(scenarios, 20)}')
    for name, number in dict(numbers, seeds=min(seeds)).items():
        least = 1 if name in ('iters', 'curve') else 0
        if number is not None and number < least:
            raise InputError(f'--{name} must be at least {least}, not {number}')


def check_parts(runs: Sequence[Run]) -> None:
    """A misspelt term or hook would otherwise show only after the source model is trained."""
    for run in runs:
        model = run.config['model']
        parts = [(MODELS, one) for one in (model.get('labeler'), *model.get('terms', {}).values())]
        parts += [(HOOKS, hook) for hook in run.config.get('custom_hooks') or ()]
        for registry, part in parts:
            kind = part.get('type') if isinstance(part, dict) else None
            if part and not (isinstance(kind, str) and registry.get(kind)):
                raise InputError(
                    f'{run.label} uses {kind or part!r}, which is not a registered type: '
                    'check its name, and custom_imports'
                )


def check_files(runs: Sequence[Run]) -> None:
    if faults := dict.fromkeys(filter(None, map(_fault, _datasets(runs)))):
        raise InputError(
            f'data is missing: {"; ".join(faults)}. Write it with `mmsfdaca convert`, '
            'or say where it is with --cfg-options data_root=DIR'
        )
    for run in runs:
        if (weights := run.config.get('load_from')) and not Path(weights).is_file():
            raise InputError(
                f'there is no checkpoint at {weights}, which {run.scenario} starts from'
            )


def protect(runs: Sequence[Run], out: Path, overwrite: bool) -> None:
    """Of the inputs, only a source model trained here may lie in a folder to be written."""
    read: list = [path for dataset in _datasets(runs) for path in data_files(dataset)]
    for run in runs:
        given = run.config | (dict(load_from=None) if run.source else {})
        read += [*run.read, *files_named(given)]
    folders = {run.folder for run in runs if overwrite or not run.result}
    protect_inputs(read, [*folders, out / 'report'])


def _datasets(runs: Sequence[Run]) -> list[dict]:
    return list({repr(one): one for run in runs for one in datasets_of(run.config)}.values())


def _fault(dataset: dict) -> str | None:
    name = Path(dataset.get('data_root') or '', str(dataset.get('ann_file') or dataset['images']))
    try:
        files = data_files(dataset)
    except InputError as error:
        return str(error)
    if absent := [path for path in files if not path.is_file()]:
        return f'{name} lists images that are not there ({some_of(absent, 2)})'
    return None if files else f'{name} has no images'
