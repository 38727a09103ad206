"""Mistakes that are found before the first run."""

from collections.abc import Sequence
from pathlib import Path

from mmdet.registry import HOOKS, MODELS

from mmsfdaca.apis.benchmark.data import Data, data_of
from mmsfdaca.apis.benchmark.runs import Run
from mmsfdaca.datasets.listing import list_images
from mmsfdaca.errors import InputError, some_of


def check_arguments(
    scenarios: list[str],
    checkpoints: list[str],
    rows: list[str],
    seeds: Sequence[int],
    iters: int | None,
    curve: int | None,
    pictures: int,
    jobs: int | None,
) -> None:
    if not (scenarios and rows and seeds):
        raise InputError('a benchmark needs at least one scenario, one recipe and one seed')
    if len(set(scenarios)) < len(scenarios):
        raise InputError(f'a scenario is named twice: {some_of(scenarios, 20)}')
    if checkpoints and len(checkpoints) != len(scenarios):
        raise InputError(f'--checkpoints takes one file for each of: {some_of(scenarios, 20)}')
    numbers = dict(iters=iters, curve=curve, pictures=pictures, jobs=jobs, seeds=min(seeds))
    for name, number in numbers.items():
        least = 1 if name in ('iters', 'curve') else 0
        if number is not None and number < least:
            raise InputError(f'--{name} must be at least {least}, not {number}')


def check_parts(runs: Sequence[Run]) -> None:
    """A misspelt term or hook would otherwise show only after the source model is trained."""
    for run in runs:
        model = run.config['model']
        parts = [
            (MODELS, part) for part in (model.get('labeler'), *model.get('terms', {}).values())
        ]
        parts += [(HOOKS, hook) for hook in run.config.get('custom_hooks') or ()]
        for registry, part in parts:
            kind = part.get('type') if isinstance(part, dict) else None
            if part and not (isinstance(kind, str) and registry.get(kind)):
                raise InputError(
                    f'{run.label} uses {kind or part!r}, which is not a registered type: '
                    'check its name, and custom_imports'
                )


def check_files(runs: Sequence[Run]) -> None:
    datasets = dict.fromkeys(data for run in runs for data in data_of(run.config))
    if faults := [fault for data in datasets if (fault := _fault(data))]:
        raise InputError(
            f'data is missing: {"; ".join(faults)}. Write it with `mmsfdaca convert`, '
            'or say where it is with --cfg-options data_root=DIR'
        )
    for run in runs:
        if (weights := run.config.get('load_from')) and not Path(weights).is_file():
            raise InputError(
                f'there is no checkpoint at {weights}, which {run.scenario} starts from'
            )


def _fault(data: Data) -> str | None:
    try:
        images = list_images(*data)
    except InputError as error:
        return str(error)
    if absent := [image.img_path for image in images if not Path(image.img_path).is_file()]:
        return f'{data.path} lists images that are not there ({some_of(absent, 2)})'
    return None if images else f'{data.path} has no images'
