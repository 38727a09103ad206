"""What a benchmark shows: its list of runs, or its tables, curves and pictures."""

import shutil
from collections.abc import Iterator, Sequence
from itertools import count, groupby
from pathlib import Path

from mmdet.registry import DATASETS

from mmsfdaca.benchmark.runs import Run, assign_folders, slug
from mmsfdaca.benchmark.worker import PREDICTIONS
from mmsfdaca.engine.curve import CURVE, spread_over
from mmsfdaca.errors import one_line
from mmsfdaca.files import read_json, write_json
from mmsfdaca.report.curves import plot_progress
from mmsfdaca.report.pictures import before_and_after
from mmsfdaca.report.tables import write_tables

SUMMARY = 'summary.json'


def list_runs(sources: Sequence[Run], runs: Sequence[Run], out: Path) -> Iterator[str]:
    for stage in (sources, runs):
        assign_folders(stage, out)
        for run in stage:
            yield one_line(f'{"finished" if run.result else "to do":8}  {run.name}')


def write_report(
    summary: dict, runs: Sequence[Run], folder: Path, pictures: int, overwrite: bool
) -> None:
    _make_way(folder, summary, overwrite)
    write_json(folder / SUMMARY, summary, indent=1)
    write_tables(summary, folder)
    for scenario, group in groupby(runs, lambda run: run.scenario):
        finished = {run: run.folder for run in group if run.folder and run.result}
        _plot_curves(finished, folder / f'{slug(scenario)}-curve.png', scenario)
        _draw_pictures(finished, folder / f'{slug(scenario)}-pictures', pictures)


def _make_way(folder: Path, summary: dict, overwrite: bool) -> None:
    """A report of other runs is kept, as `report.1` and so on."""
    if not folder.exists():
        return
    earlier = read_json(folder / SUMMARY) if (folder / SUMMARY).is_file() else {}
    if overwrite and 'scenarios' in earlier:
        shutil.rmtree(folder)
    elif earlier != summary:
        names = (folder.with_suffix(f'.{number}') for number in count(1))
        folder.rename(next(name for name in names if not name.exists()))


def _plot_curves(finished: dict[Run, Path], path: Path, title: str) -> None:
    curves: dict[str, list] = {}
    for run, folder in finished.items():
        if (folder / CURVE).is_file():
            curves.setdefault(run.label, []).append(read_json(folder / CURVE))
    if curves:
        plot_progress(curves, path, title)


def _test_set(run: Run) -> object:
    return run.config['test_dataloader']['dataset'].get('ann_file')


def _draw_pictures(finished: dict[Run, Path], out: Path, how_many: int) -> None:
    """Each row's first seed beside the source model, on images chosen without seeing a result."""
    firsts = {run.row: run for run in reversed(finished)}
    source = firsts.pop('source', None)
    if not (source and firsts and how_many):
        return
    dataset = DATASETS.build(dict(source.config['test_dataloader']['dataset'], pipeline=[]))
    infos = [dataset.get_data_info(index) for index in range(len(dataset))]
    busy = [info for info in infos if info.get('instances')]
    chosen = [busy[index] for index in spread_over(len(busy), how_many)]
    before = read_json(finished[source] / PREDICTIONS)
    for run in firsts.values():
        if _test_set(run) == _test_set(source):
            after = read_json(finished[run] / PREDICTIONS)
            for number, info in enumerate(chosen, start=1):
                path = out / f'{slug(run.label)}-{number}.jpg'
                before_and_after(info, {source.label: before, run.label: after}, path)
