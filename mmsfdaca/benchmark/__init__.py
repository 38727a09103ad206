"""`mmsfdaca benchmark`: scenarios x recipes x seeds, from training to the tables."""

import sys
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from types import ModuleType

from mmsfdaca.apis.running import runs_a_model
from mmsfdaca.benchmark.checks import check_arguments, check_files, check_parts, protect
from mmsfdaca.benchmark.jobs import complete
from mmsfdaca.benchmark.output import list_runs, write_report
from mmsfdaca.benchmark.rows import expand
from mmsfdaca.benchmark.runs import Run, assign_folders
from mmsfdaca.benchmark.scenario import Scenario, Settings
from mmsfdaca.benchmark.summary import summarise
from mmsfdaca.engine.progress import quiet_logs
from mmsfdaca.files import PathLike, owning


@runs_a_model
def benchmark(
    scenarios: PathLike | Sequence[PathLike],
    recipes: PathLike | Sequence[PathLike] = ('source', 'sfdaca'),
    seeds: Sequence[int] = (0,),
    out: PathLike = 'work_dirs/benchmark',
    *,
    checkpoints: PathLike | Sequence[PathLike] = (),
    classes: Sequence[str] | None = None,
    iters: int | None = None,
    cfg_options: dict | None = None,
    source_options: dict | None = None,
    curve: int | None = None,
    pictures: int = 2,
    jobs: int | None = None,
    device: str | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
) -> dict:
    """Do the runs that `out` lacks, write the tables to `out/report`, and return the summary.

    A run that fails stops no other, and is listed under the summary's `failures`.
    """
    names, given, rows = _texts(scenarios), _texts(checkpoints), expand(_texts(recipes))
    numbers = dict(iters=iters, curve=curve, pictures=pictures, jobs=jobs)
    check_arguments(names, given, rows, seeds, numbers)
    quiet_logs()
    options = (cfg_options or {}) | (dict(only_classes=classes) if classes else {})
    settings = Settings(iters, curve, options, source_options or {})
    chosen = [Scenario(name, settings, path) for name, path in zip_longest(names, given)]
    runs = [run for scenario in chosen for row in rows for run in scenario.runs(row, seeds)]
    sources: list[Run] = list(dict.fromkeys(run.source for run in runs if run.source))
    check_parts(runs)
    if dry_run:
        print(f'{len(sources + runs)} runs', *list_runs(sources, runs, Path(out)), sep='\n')
    check_files(sources + runs)
    if dry_run:
        print('The data is there.')
        return dict(runs=[run.name for run in sources + runs], failures=[])
    with owning(out):
        for stage in (sources, runs):
            assign_folders(stage, Path(out))
            protect(sources + runs, Path(out), overwrite)
            complete(stage, jobs, overwrite, device)
        summary = summarise(sources, runs, settings)
        write_report(summary, runs, Path(out, 'report'), pictures, overwrite)
    return summary


def _texts(values: PathLike | Sequence[PathLike]) -> list[str]:
    several = isinstance(values, Sequence) and not isinstance(values, str)
    return [str(value) for value in (values if several else [values])]  # type: ignore[union-attr]


class _Callable(ModuleType):
    """`mmsfdaca.benchmark` names this package, and is called as the other commands are."""

    __call__ = staticmethod(benchmark)


sys.modules[__name__].__class__ = _Callable
