"""A benchmark's summary as text, Markdown, LaTeX and CSV."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from tabulate import tabulate

from mmsfdaca.errors import one_line
from mmsfdaca.evaluation.export import write_csv
from mmsfdaca.files import write_text

# Each metric's name, or the start of several, and its heading, in the order of the columns.
HEADINGS = {
    'AP_': '{}',
    'mAP': 'mAP',
    'coco_mAP': 'COCO mAP',
    'center_mAP': 'Centre mAP',
    'sensitivity_': 'Recall at {} FPI',
    'F1': 'F1',
    'AUC': 'AUC',
}
LATEX = {
    **{sign: f'\\{sign}' for sign in '&%$#_{}'},
    **{sign: f'{{{sign}}}' for sign in '[]*'},  # `\\` would take these for its own arguments
    **{'\\': r'\textbackslash{}', '^': r'\^{}', '~': r'\~{}', '|': r'\textbar{}'},
    **{'<': r'\textless{}', '>': r'\textgreater{}', '±': r'$\pm$'},
}


def write_tables(summary: dict, folder: Path) -> None:
    write_text(folder / 'results.md', as_markdown(summary))
    write_text(folder / 'results.tex', as_latex(summary))
    header = ['scenario', 'recipe', 'figure', 'mean', 'std', 'runs', 'paper', 'notes']
    write_csv(folder / 'results.csv', header, _records(summary))


def as_text(summary: dict) -> str:
    return _render(summary, '{0}\n\n{1}\n\n{2}\n', 'simple', str)


def as_markdown(summary: dict) -> str:
    def escape(text: str) -> str:
        return re.sub(r'([\\`*_|<>\[\]&$~#@])', r'\\\1', text)

    return _render(summary, '## {0}\n\n{1}\n\n{2}\n', 'pipe', escape)


def as_latex(summary: dict) -> str:
    form = '\\begin{{table*}}\n\\caption{{{0}. {2}}}\n\\small\n{1}\n\\end{{table*}}\n'
    return _render(summary, form, 'latex_raw', lambda text: text.translate(str.maketrans(LATEX)))


def _render(summary: dict, form: str, style: str, escape: Callable[[str], str]) -> str:
    texts = []
    for title, lines, notes in _tables(summary):
        cells = [[escape(one_line(cell)) for cell in line] for line in lines]
        sides = ['left', *['right'] * (len(cells[0]) - 1)]
        body = tabulate(cells, 'firstrow', style, disable_numparse=True, colalign=sides)
        texts.append(form.format(escape(one_line(title)), body, escape(one_line(' '.join(notes)))))
    return '\n'.join(texts)


def _tables(summary: dict) -> Iterator[tuple[str, list[list[str]], list[str]]]:
    """Each table's title, its lines with the headings first, and its notes."""
    scenarios = summary['scenarios']
    for name, scenario in scenarios.items():
        rows = list(scenario['rows'].values())
        yield name, _detail(rows), [*_remarks(summary, rows), *scenario['notes']]
    if len(scenarios) > 1:
        rows = [row for scenario in scenarios.values() for row in scenario['rows'].values()]
        notes = dict.fromkeys(note for scenario in scenarios.values() for note in scenario['notes'])
        for metric in ('mAP', 'coco_mAP'):
            if any(metric in row['figures'] for row in rows):
                lines, title = _overview(scenarios, metric), f'{HEADINGS[metric]} by scenario'
                yield title, lines, [*_remarks(summary, rows), *notes]


def _detail(rows: list[dict]) -> list[list[str]]:
    """One scenario. The paper's results for a row, where it has any, go on the line below."""
    names = dict.fromkeys(name for row in rows for name in (*row['figures'], *row['published']))
    columns = {
        name: heading.format(name.removeprefix(start))
        for start, heading in HEADINGS.items()
        for name in names
        if name == start or (start.endswith('_') and name.startswith(start))
    } or {name: name for name in names}
    lines = [['Recipe', *columns.values(), 'Runs', 'Steps', 'Time']]
    for row in rows:
        runs = f'{len(row["runs"])}' + (f', {row["failed"]} failed' if row['failed'] else '')
        steps = str(row['runs'][0].get('steps', '')) if row['runs'] else ''
        metrics = [_cell(row, name) for name in columns]
        lines.append([row['label'], *metrics, runs, steps, _duration(row['seconds'])])
        if row['published']:
            lines.append(["(paper's)", *(_paper(row, name) for name in columns), '', '', ''])
    return lines


def _overview(scenarios: dict, metric: str) -> list[list[str]]:
    first = next(iter(scenarios.values()))['rows']
    columns = [['Recipe', *(row['label'] for row in first.values())]]
    for name, scenario in scenarios.items():
        rows = scenario['rows'].values()
        columns.append([name, *(_cell(row, metric) + _shortfall(row) for row in rows)])
        if any(metric in row['published'] for row in rows):
            columns.append(["(paper's)", *(_paper(row, metric) for row in rows)])
    seconds = [[one['rows'][row]['seconds'] for one in scenarios.values()] for row in first]
    totals = [dict(mean=sum(s['mean'] for s in each)) if all(each) else None for each in seconds]
    return [list(line) for line in zip(*columns, ['Total time', *map(_duration, totals)])]


def _remarks(summary: dict, rows: list[dict]) -> Iterator[str]:
    yield 'The weights that each run ends with; mean ± standard deviation over seeds.'
    if devices := sorted({run['device'] for row in rows for run in row['runs'] if 'steps' in run}):
        yield f"Time is one seed's preparation and training, on {', '.join(devices)}."
    if any(row['published'] for row in rows):
        yield "The paper's results are those that the SF-DACA paper prints, not measured here."
    if summary['changes']:
        yield f'Changed from the configs: {", ".join(summary["changes"])}.'


def _cell(row: dict, name: str) -> str:
    if not (value := row['figures'].get(name)):
        return '' if row['runs'] else 'failed'
    digits = 1 if 'AP' in name else 3
    spread = '' if value['std'] is None else f' ± {value["std"]:.{digits}f}'
    return f'{value["mean"]:.{digits}f}{spread}'


def _shortfall(row: dict) -> str:
    return f' ({row["failed"]} failed)' if row['failed'] and row['runs'] else ''


def _paper(row: dict, name: str) -> str:
    return f'{row["published"][name]:.1f}' if name in row['published'] else ''


def _duration(seconds: dict | None) -> str:
    if not seconds:
        return ''
    whole = round(seconds['mean'])
    return f'{whole // 3600}:{whole // 60 % 60:02d}:{whole % 60:02d}'


def _records(summary: dict) -> Iterator[list]:
    for scenario, content in summary['scenarios'].items():
        for row in content['rows'].values():
            metrics = row['figures'] | ({'seconds': row['seconds']} if row['seconds'] else {})
            failures = [f'{row["failed"]} failed.'] if row['failed'] else []
            notes = ' '.join(failures + content['notes'])
            for name, value in (metrics or {'mAP': dict(mean='', std='', count=0)}).items():
                measured = value['mean'], value['std'], value['count']
                yield [scenario, row['label'], name, *measured, row['published'].get(name), notes]
