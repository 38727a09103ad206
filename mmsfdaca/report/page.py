"""`report.html`: one self-contained page that answers "did it help?", from a run's files."""

import base64
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from warnings import catch_warnings, filterwarnings

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image

from mmsfdaca.errors import InputError
from mmsfdaca.files import PathLike, is_drawing, read_json, write_json, write_text
from mmsfdaca.report.pictures import save_picture
from mmsfdaca.report.verdict import verdict, warnings

SUMMARY, REPORT, PICTURES, PAIRS = 'summary.json', 'report.html', 'run/pictures', 'pairs.json'
PLOTTED_CLASSES = 10


def save_pictures(out: Path, pairs: Iterable[dict], student_views: list[Image.Image]) -> None:
    """Keep what the page will show. Each pair has pictures `before` and `after`."""
    captions = []
    for number, pair in enumerate(pairs):
        for side in ('before', 'after'):
            save_picture(pair.pop(side), out / PICTURES / f'{side}-{number}.jpg')
        captions.append(dict(pair, number=number))
    for number, picture in enumerate(student_views):
        save_picture(picture, out / PICTURES / f'student-{number}.jpg')
    write_json(out / PICTURES / PAIRS, captions)


def clear_pictures(out: Path) -> None:
    for path in (out / PICTURES / PAIRS, *filter(is_drawing, (out / PICTURES).glob('*.jpg'))):
        path.unlink(missing_ok=True)


def write_report(out: PathLike) -> Path:
    """Make the page of the run in `out`, and return its path."""
    summary, folder = read_json(Path(out, SUMMARY)), Path(out, PICTURES)
    if not isinstance(summary, dict) or not {'unchanged', 'warnings'} <= summary.keys():
        raise InputError(f'{Path(out, SUMMARY)} was not written by this version of adapt')
    templates = Environment(
        loader=PackageLoader('mmsfdaca.report', '.'), autoescape=True, undefined=StrictUndefined
    )
    templates.filters['embedded'] = lambda name: _data_url('jpeg', (folder / name).read_bytes())
    page = templates.get_template('page.html').render(
        summary,
        verdict=verdict(summary),
        warnings=warnings(summary),
        pairs=read_json(folder / PAIRS) if (folder / PAIRS).is_file() else None,
        student_views=sorted(path.name for path in folder.glob('student-*.jpg')),
        curves=summary['health'] and _health_curves(summary['health'], summary['classes']),
    )
    write_text(Path(out, REPORT), page)
    return Path(out, REPORT)


def _data_url(kind: str, content: bytes) -> str:
    return f'data:image/{kind};base64,{base64.b64encode(content).decode()}'


def _health_curves(history: list[dict], classes: Sequence[str]) -> str:
    figure = Figure(figsize=(10, 3.2), layout='constrained')
    counts, confidence = figure.subplots(1, 2)
    steps = [check['step'] for check in history]
    totals = [sum(check['counts'][label] for check in history) for label in range(len(classes))]
    shown = sorted(range(len(classes)), key=lambda label: -totals[label])[:PLOTTED_CLASSES]
    lines = [
        counts.plot(steps, [check['counts'][label] / check['images'] for check in history], '.-')[0]
        for label in shown
    ]
    for text in figure.legend(lines, [classes[i] for i in shown], loc='outside left upper').texts:
        text.set_parse_math(False)
    counts.set_yscale('symlog', linthresh=1)
    counts.yaxis.set_major_formatter('{x:g}')
    counts.set(xlabel='step', title='Detections per image', ylim=(0, 2 * counts.get_ylim()[1]))
    confidence.plot(steps, [check['mean_score'] for check in history], 'k.-')
    confidence.set(xlabel='step', title='Their mean score', ylim=(0, 1))
    with rc_context({'svg.fonttype': 'none'}), catch_warnings():
        filterwarnings('ignore', 'Glyph')  # the browser draws the text, with its own fonts
        figure.savefig(drawing := io.BytesIO(), format='svg')
    return _data_url('svg+xml', drawing.getvalue())
