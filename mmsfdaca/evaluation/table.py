"""The summary as a table for the terminal."""

from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from mmsfdaca.errors import one_line

# The rows, in order. A metric with an entry for each class or rate takes a row for each.
LABELS = {
    'mAP': 'mAP',
    'AP': '  {}',
    'coco_mAP': 'COCO mAP',
    'coco_AP': '  {}',
    'coco_mAP_50': 'COCO mAP at IoU 0.5',
    'coco_mAP_75': 'COCO mAP at IoU 0.75',
    'center_mAP': 'Centre mAP',
    'center_AP': '  {}',
    'sensitivity': 'Sensitivity at {} FPI',
    'threshold': 'Threshold at {} FPI',
    'F1': 'F1',
    'AUC': 'AUC',
    'tuned_F1': 'F1 tuned on this data',
    'tuned_F1_threshold': '  at threshold',
}
UNDEFINED = dict.fromkeys(['AP', 'coco_AP', 'center_AP'], 'no true box') | {'threshold': 'none'}


def print_summary(summary: dict) -> None:
    # Class and file names are the user's text: they must not be read as markup or emoji codes.
    console = Console(markup=False, emoji=False, highlight=False)
    errors = Console(stderr=True, markup=False, emoji=False, highlight=False)
    counts = ', '.join(f'{n:,} {name.replace("_", " ")}' for name, n in summary['counts'].items())
    console.print(counts, _table(summary), sep='\n')
    for name, text in summary['protocol'].items():
        label = LABELS.get(name, name.capitalize()).split(' at ')[0]
        console.print(f'{label}: {text}', soft_wrap=True)
    for warning in summary['warnings']:
        errors.print(f'warning: {one_line(warning)}', style='yellow', soft_wrap=True)


def _table(summary: dict) -> Table:
    columns = [(summary['name'], summary, '')]
    if 'against' in summary:
        columns += [(summary['against']['name'], summary['against'], '')]
        columns += [('difference', summary['difference'], '+')]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column(overflow='fold')
    for heading, _, _ in columns:
        table.add_column(one_line(heading), justify='right', overflow='fold')
    for path in _rows(summary):
        # A comparison has room for one interval, and that of the difference is the one to read.
        cells = [_cell(run, path, sign, run is columns[-1][1]) for _, run, sign in columns]
        table.add_row(one_line(LABELS[path[0]].format(*path[1:])), *cells)
    return table


def _rows(summary: dict) -> Iterator[tuple[str, ...]]:
    for name in LABELS:
        if isinstance(summary.get(name), dict):
            yield from ((name, key) for key in summary[name])
        elif name in summary:
            yield (name,)


def _cell(run: dict, path: tuple[str, ...], sign: str, with_interval: bool) -> str:
    if path[0] not in run:
        return ''
    value: Any = reduce(getitem, path, run)
    if value is None:
        return UNDEFINED.get(path[0], 'undefined')
    form = f'{sign}.2f' if 'AP' in path[0] else f'{sign}.3f'
    intervals = run.get('intervals', {}) if with_interval else {}
    if path[0] in intervals and (ends := reduce(getitem, path, intervals)):
        return f'{value:{form}} [{ends[0]:{form}}, {ends[1]:{form}}]'
    return f'{value:{form}}'
