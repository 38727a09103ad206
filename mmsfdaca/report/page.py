"""`report.html`: one self-contained page that answers "did it help?"."""

import base64
import io
from collections.abc import Sequence
from warnings import catch_warnings, filterwarnings

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image

from mmsfdaca.files import PathLike, write_text
from mmsfdaca.report.verdict import verdict

PLOTTED_CLASSES = 10


def write_report(path: PathLike, summary: dict, pictures: dict) -> None:
    """`summary` is what `summary.json` holds; `pictures` is empty if pixels must be left out."""
    templates = Environment(
        loader=PackageLoader('mmsfdaca.report', '.'), autoescape=True, undefined=StrictUndefined
    )
    templates.filters['embedded'] = _embedded
    curves = summary['health'] and _health_curves(summary['health'], summary['classes'])
    page = templates.get_template('page.html').render(
        summary, verdict=verdict(summary), pictures=pictures, curves=curves
    )
    write_text(path, page)


def _embedded(picture: Image.Image) -> str:
    picture.save(encoded := io.BytesIO(), 'JPEG', quality=85)
    return _data_url('image/jpeg', encoded)


def _data_url(kind: str, content: io.BytesIO) -> str:
    return f'data:{kind};base64,{base64.b64encode(content.getvalue()).decode()}'


def _health_curves(history: list[dict], classes: Sequence[str]) -> str:
    figure = Figure(figsize=(10, 3.2), layout='constrained')
    counts, confidence = figure.subplots(1, 2)
    steps = [look['step'] for look in history]
    totals = [sum(look['counts'][label] for look in history) for label in range(len(classes))]
    shown = sorted(range(len(classes)), key=lambda label: -totals[label])[:PLOTTED_CLASSES]
    lines = [
        counts.plot(steps, [look['counts'][label] / look['images'] for look in history], '.-')[0]
        for label in shown
    ]
    for text in figure.legend(lines, [classes[i] for i in shown], loc='outside left upper').texts:
        text.set_parse_math(False)
    counts.set_yscale('symlog', linthresh=1)
    counts.yaxis.set_major_formatter('{x:g}')
    counts.set(xlabel='step', title='Detections per image', ylim=(0, 2 * counts.get_ylim()[1]))
    confidence.plot(steps, [look['mean_score'] for look in history], 'k.-')
    confidence.set(xlabel='step', title='Their mean score', ylim=(0, 1))
    with rc_context({'svg.fonttype': 'none'}), catch_warnings():
        filterwarnings('ignore', 'Glyph')  # the browser draws the text, with its own fonts
        figure.savefig(drawing := io.BytesIO(), format='svg')
    return _data_url('image/svg+xml', drawing)
