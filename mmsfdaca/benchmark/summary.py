"""The runs' metrics, over seeds, beside the published ones."""

import csv
import statistics
from collections.abc import Iterator, Sequence
from itertools import groupby

from mmsfdaca.benchmark.runs import Run
from mmsfdaca.benchmark.scenario import Settings
from mmsfdaca.config import shipped_configs


def published() -> dict[tuple[str, str], dict[str, float]]:
    """The SF-DACA paper's results, by scenario and row."""
    with (shipped_configs() / 'published.csv').open(encoding='utf-8', newline='') as file:
        return {
            (line['scenario'], line['recipe']): {
                key: float(value) for key, value in line.items() if 'AP' in key and value
            }
            for line in csv.DictReader(file)
        }


def summarise(sources: Sequence[Run], runs: Sequence[Run], settings: Settings) -> dict:
    paper = published()
    scenarios = {}
    for name, group in groupby(runs, lambda run: run.scenario):
        own = list(group)
        rows = groupby(own, lambda run: run.row)
        scenarios[name] = dict(
            rows={row: _row(list(seeds), paper.get((name, row), {})) for row, seeds in rows},
            notes=list(dict.fromkeys(note for run in own for note in _notes(run))),
        )
    changes = [f'--iters {settings.iters}'] if settings.iters else []
    changes += [f'{key}={value!r}' for key, value in settings.options.items()]
    changes += [f'{key}={value!r} (source)' for key, value in settings.source_options.items()]
    failures = [dict(run=run.name, error=run.error) for run in (*sources, *runs) if run.error]
    return dict(scenarios=scenarios, changes=changes, failures=failures)


def _notes(run: Run) -> Iterator[str]:
    """The notes under a table: the scenario's own, and any warning, early stop or choice."""
    result = run.result or {}
    yield from filter(None, [run.config.get('note')])
    yield from (f'Warning: {text}.' for text in result.get('warnings', ()))
    if result.get('stopped'):
        yield f'{run.name} stopped early: {result["stopped"]}.'
    if result.get('choice'):
        yield f'{run.name} chose {result["choice"]["winner"]}.'
    elif result.get('unchanged'):
        yield f'{run.name} handed the source back.'


def _row(runs: list[Run], paper: dict[str, float]) -> dict:
    done: list[dict] = [
        dict(found, seed=run.seed, folder=str(run.folder)) for run in runs if (found := run.result)
    ]
    names = dict.fromkeys(name for result in done for name in result['figures'])
    return dict(
        label=runs[0].label,
        approximate=runs[0].approximate,
        figures={name: _over([one['figures'].get(name) for one in done]) for name in names},
        seconds=_over([result.get('seconds') for result in done]),
        published=paper,
        runs=done,
        failed=len(runs) - len(done),
    )


def _over(seeds: list[float | None]) -> dict | None:
    """The mean, and the sample standard deviation where there are two values or more."""
    if not (values := [value for value in seeds if value is not None]):
        return None
    spread = statistics.stdev(values) if len(values) > 1 else None
    return dict(mean=statistics.fmean(values), std=spread, count=len(values))
