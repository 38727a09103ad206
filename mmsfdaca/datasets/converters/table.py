"""The counts that end a conversion, beside the published ones."""

from typing import Any

from rich.console import Console
from rich.table import Table

from mmsfdaca.errors import one_line


def print_summary(summary: dict[str, Any]) -> None:
    splits = summary['splits']
    table = Table(summary['name'])
    columns = []
    for split, counts in splits.items():
        ours = {'images': counts['images'], **counts['boxes'], 'crowd regions': counts['crowds']}
        table.add_column(split, justify='right')
        columns.append(list(map(_cell, ours.values())))
        if counts['published']:
            table.add_column('published', justify='right', style='dim')
            columns.append([_cell(counts['published'].get(row, '')) for row in ours])
    for row in zip(ours, *columns):
        table.add_row(*map(one_line, row))

    console = Console(markup=False, emoji=False, highlight=False)
    console.print(table)
    for line in (*summary['notes'], *(f'Wrote {counts["file"]}' for counts in splits.values())):
        console.print(one_line(line), soft_wrap=True)


def _cell(count: int | str) -> str:
    return f'{count:,}' if isinstance(count, int) else count
