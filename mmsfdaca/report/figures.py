"""A benchmark's figures: the score along a run, and detections before and after it."""

from collections.abc import Mapping, Sequence

import matplotlib
from matplotlib.figure import Figure
from PIL import ImageDraw, ImageFont, ImageOps

from mmsfdaca.datasets.images import read_image
from mmsfdaca.files import SIGNATURE, PathLike, replacing
from mmsfdaca.report.curves import STYLE
from mmsfdaca.report.pictures import SHOWN_SCORE, draw, save_picture, side_by_side


def plot_progress(rows: Mapping[str, Sequence[list[dict]]], path: PathLike, title: str) -> None:
    """mAP against steps: a colour for each row, and a line for each of its seeds."""
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(6.4, 4.2), layout='constrained')
        axes, legend = figure.subplots(), {}
        for colour, (name, seeds) in enumerate(rows.items()):
            for points in seeds:
                steps, scores = zip(*((point['step'], point.get('mAP')) for point in points))
                [legend[name]] = axes.plot(steps, scores, '.-', color=f'C{colour}')
        axes.set(title=title, xlabel='Step', ylabel='mAP on part of the test set')
        axes.grid(alpha=0.25)
        axes.legend(legend.values(), legend, fontsize='small')
        with replacing(path) as draft:
            figure.savefig(draft, dpi=150, metadata=dict(Software=SIGNATURE))


def before_and_after(info: dict, results: Mapping[str, Sequence[dict]], path: PathLike) -> None:
    """One of a dataset's images with its true boxes, once for each named list of COCO results."""
    image = read_image(info['img_path'])
    corners = [one['bbox'] for one in info['instances'] if not one['ignore_flag']]
    truth = [dict(bbox=(x1, y1, x2 - x1, y2 - y1)) for x1, y1, x2, y2 in corners]
    panels = []
    for name, found in results.items():
        here = [one for one in found if one['image_id'] == info['img_id']]
        shown = [one for one in here if one['score'] >= SHOWN_SCORE]
        side = min(1200, max(image.shape))
        panel = ImageOps.expand(draw(image, shown, truth, side), (0, 22, 0, 0), 'white')
        ImageDraw.Draw(panel).text((4, 2), name, 'black', ImageFont.load_default(15))
        panels.append(panel)
    save_picture(side_by_side(*panels), path)
