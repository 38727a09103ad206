"""Turn a dataset, as downloaded, into COCO files. No torch."""

import inspect
from importlib import import_module
from itertools import combinations
from pathlib import Path
from typing import Any

from mmsfdaca import __version__
from mmsfdaca.datasets import converters
from mmsfdaca.datasets.converters.outputs import replacing_earlier
from mmsfdaca.datasets.converters.plan import Plan
from mmsfdaca.datasets.converters.writing import write_coco
from mmsfdaca.errors import InputError
from mmsfdaca.files import PathLike


def convert(
    dataset: str,
    raw_dir: PathLike,
    out: PathLike,
    *,
    name: str | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write `out/NAME_SPLIT.json` for each split, with image paths relative to `out`.

    `options` are the dataset's own, such as `fog=[0.01]`. Returns the name, the notes for the
    user and, for each split, its file and its counts beside the published ones.
    """
    if dataset not in converters.DATASETS:
        raise InputError(f'unknown dataset {dataset!r}; choose {", ".join(converters.DATASETS)}')
    if not Path(raw_dir).is_dir():
        raise InputError(f'{raw_dir} is not a folder; give the one that the archives unpack into')
    if name is not None and (not name or Path(name).name != name):
        raise InputError(f'--name starts each file name, so it cannot be {name!r}')
    if workers is not None and workers < 1:
        raise InputError(f'--workers must be at least 1, not {workers}')

    make_plan = import_module(f'{converters.__name__}.{dataset.replace("-", "_")}').plan
    options = _with_defaults(dataset, inspect.signature(make_plan), options)
    plan = make_plan(Path(raw_dir).resolve(), **options)
    plan.name = name or plan.name
    if empty := [split for split, samples in plan.splits.items() if not samples]:
        raise InputError(f'found no images for the {empty[0]} split in {raw_dir}')
    plan.notes += _overlaps(plan)

    # Only the name of a label file is recorded: its folders may name a person.
    recorded = {key: v.name if isinstance(v, Path) else v for key, v in options.items()}
    plan.info = {'dataset': dataset, 'converter': f'mmsfdaca {__version__}', **recorded} | plan.info
    sources = [Path(path).resolve() for path in (raw_dir, options.get('labels')) if path]
    with replacing_earlier(plan, Path(out), sources, overwrite) as drafts:
        return write_coco(plan, Path(out), drafts, workers)


def _with_defaults(
    dataset: str, signature: inspect.Signature, given: dict[str, Any]
) -> dict[str, Any]:
    _, *parameters = signature.parameters.values()
    options = {parameter.name: parameter.default for parameter in parameters}
    for key, value in given.items():
        if key not in options:
            known = ', '.join(map(_flag, options)) or 'none'
            raise InputError(f'{dataset} has no option {_flag(key)}; its own options are: {known}')
        takes_several = key == 'classes' or isinstance(options[key], tuple)
        options[key] = [value] if takes_several and isinstance(value, str | float) else value
    if options.get('labels'):
        options['labels'] = Path(options['labels'])
    return options


def _flag(option: str) -> str:
    return '--' + option.replace('_', '-')


def _overlaps(plan: Plan) -> list[str]:
    images = {
        split: {sample.image for sample in plan.splits.get(split, ())}
        for split in ('train', 'val', 'test')
    }
    return [
        f'{len(shared)} image(s) are in both {first} and {second}'
        for first, second in combinations(images, 2)
        if (shared := images[first] & images[second])
    ]
