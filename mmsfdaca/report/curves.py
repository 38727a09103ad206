"""Plots of one run or several: their PR, FROC and ROC curves, or their mAP during training."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mmsfdaca.evaluation.average_precision import AveragePrecision
from mmsfdaca.evaluation.classification import Classification
from mmsfdaca.evaluation.coco_ap import CocoAP
from mmsfdaca.evaluation.froc import FROC
from mmsfdaca.evaluation.measure import Measure
from mmsfdaca.files import SIGNATURE, PathLike, replacing

# Names are the user's text, never formulas; and SVG keeps them as text that can be searched.
STYLE: dict = {'text.parse_math': False, 'text.usetex': False, 'svg.fonttype': 'none'}
STYLE |= {'axes.grid': True, 'grid.alpha': 0.25, 'legend.fontsize': 'small'}
MOST_CLASSES_SHOWN = 9
RECALL_GRID = np.linspace(0, 1, 501)


def plot_curves(runs: Mapping[str, Sequence[Measure]], path: PathLike) -> None:
    """Draw a panel for each measure, with a line for each run. The suffix sets the format."""
    panels = list(zip(*runs.values()))
    rows = math.ceil(len(panels) / 3)
    columns = math.ceil(len(panels) / rows)
    with _saved_figure(path, 4.8 * columns, 4.2 * rows) as figure:
        for number, measures in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, number, ylim=(0, 1.02))
            lines = [
                line
                for name, measure in zip(runs, measures)
                for line in _draw(axes, name, measure, alone=len(runs) == 1)
            ]
            # Given outright, because matplotlib would hide a name that starts with `_`.
            axes.legend(lines, [str(line.get_label()) for line in lines])


def plot_progress(rows: Mapping[str, Sequence[list[dict]]], path: PathLike, title: str) -> None:
    """mAP against steps: a colour for each row, and a line for each of its seeds."""
    with _saved_figure(path, 6.4, 4.2) as figure:
        axes, legend = figure.subplots(), {}
        for colour, (name, seeds) in enumerate(rows.items()):
            for points in seeds:
                steps, scores = zip(*((point['step'], point.get('mAP')) for point in points))
                [legend[name]] = axes.plot(steps, scores, '.-', color=f'C{colour}')
        axes.set(title=title, xlabel='Step', ylabel='mAP on part of the test set')
        axes.legend(legend.values(), legend)


@contextmanager
def _saved_figure(path: PathLike, width: float, height: float) -> Iterator[Figure]:
    with matplotlib.rc_context(STYLE), replacing(path) as draft:
        yield (figure := Figure(figsize=(width, height), layout='constrained'))
        figure.savefig(draft, dpi=150, metadata={'Creator': SIGNATURE})


def _draw(axes: Axes, name: str, measure: Measure, alone: bool) -> list[Line2D]:
    if isinstance(measure, AveragePrecision | CocoAP):
        return _draw_precision(axes, name, measure, with_classes=alone)
    if isinstance(measure, FROC):
        return _draw_froc(axes, name, measure)
    assert isinstance(measure, Classification)
    return _draw_roc(axes, name, measure)


def _draw_precision(
    axes: Axes, name: str, measure: AveragePrecision | CocoAP, with_classes: bool
) -> list[Line2D]:
    """The mean of the classes' curves, whose area is the all-point mAP."""
    metrics, precisions = measure.compute(measure.unit_weights), measure.precisions(RECALL_GRID)
    label = f'{name}: mAP {metrics[(f"{measure.prefix}mAP",)]:.1f}'
    lines = axes.plot(RECALL_GRID, np.mean(list(precisions.values()), axis=0), lw=2, label=label)
    if with_classes and 1 < len(precisions) <= MOST_CLASSES_SHOWN:
        for key, precision in precisions.items():
            label = f'{key}: {metrics[f"{measure.prefix}AP", key]:.1f}'
            lines += axes.plot(RECALL_GRID, precision, lw=1, ls='--', label=label)
    axes.set(title=f'PR, {measure.title}', xlabel='Recall', ylabel='Precision', xlim=(0, 1))
    return lines


def _draw_froc(axes: Axes, name: str, measure: FROC) -> list[Line2D]:
    style = 'default' if measure.options.linear else 'steps-post'
    lines = axes.plot(*measure.curve(measure.unit_weights), drawstyle=style, label=name)
    rates, values = list(measure.rates.values()), measure.compute(measure.unit_weights).values()
    axes.plot(rates, list(values), 'o', color=lines[0].get_color(), markersize=4)
    axes.set(title='FROC', xlabel='False positives per image', ylabel='Sensitivity')
    axes.set_xlim(0, 1.25 * max(rates) or 1)
    return lines


def _draw_roc(axes: Axes, name: str, measure: Classification) -> list[Line2D]:
    area = measure.compute(measure.unit_weights)[('AUC',)]
    label = f'{name}: AUC ' + ('undefined' if np.isnan(area) else f'{area:.3f}')
    axes.plot([0, 1], [0, 1], color='lightgrey', lw=1, zorder=0)
    title = f'ROC, per {measure.cases.unit}'
    axes.set(title=title, xlabel='False positive rate', ylabel='True positive rate', xlim=(0, 1))
    return axes.plot(*measure.curve(measure.unit_weights), label=label)
