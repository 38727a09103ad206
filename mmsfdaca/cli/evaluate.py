"""`mmsfdaca evaluate GT.json RESULTS.json`. The defaults are those of the function it calls."""

import argparse

from mmsfdaca.cli.shared import add_shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('gt', metavar='GT.json', help='COCO annotations')
    parser.add_argument('results', metavar='RESULTS.json', help="a detector's COCO results")

    scored = parser.add_argument_group('what to score')
    add = scored.add_argument
    add(
        '--metric',
        nargs='+',
        choices=['ap', 'coco', 'center', 'froc'],
        help='default: ap center froc',
    )
    add('--classes', nargs='+', metavar='NAME', help='score only these classes')
    add_shared(scored, '--class-map')

    add = parser.add_argument_group('average precision').add_argument
    add('--iou', type=float, help='the least IoU of a hit (default: 0.5)')
    add(
        '--interpolation',
        choices=['all-point', '11-point', '101-point'],
        help='as VOC 2010 (the default), VOC 2007 or COCO',
    )

    add = parser.add_argument_group('FROC, F1 and AUC').add_argument
    add(
        '--rates',
        nargs='+',
        type=float,
        metavar='RATE',
        help='false positives per image (default: 0.05 0.3 0.5 1.0)',
    )
    add('--repeats-false', action='store_true', help='count repeat hits on a lesion as false')
    add('--linear-froc', action='store_true', help='read the curve by linear interpolation')
    add('--f1-threshold', type=float, metavar='SCORE', help='default: 0.5')
    add('--per', choices=['image', 'patient'], help='what F1 and AUC classify (default: image)')

    add = parser.add_argument_group('telling a gain from noise').add_argument
    add('--against', metavar='OTHER.json', help='also report RESULTS minus these results')
    add(
        '--bootstrap',
        nargs='?',
        const=1000,
        type=int,
        metavar='DRAWS',
        help='add 95%% intervals (default: 1000 draws; --against turns this on)',
    )
    add('--group-by', metavar='FIELD', help="the images' field that names the patient or clip")
    add('--seed', type=int, help='for the bootstrap (default: 0)')

    add = parser.add_argument_group('output').add_argument
    add('--json', metavar='FILE', help='write the summary')
    add('--csv', metavar='DIR', help='write froc.csv, roc.csv and lesions.csv')
    add('--plot', metavar='FILE', help='draw the PR, FROC and ROC curves as PNG, PDF or SVG')
    add('--also-plot', nargs='+', metavar='MORE.json', help='more results for the same figure')
    add('--names', nargs='+', metavar='NAME', help='for RESULTS, OTHER and MORE, in that order')
    add('--overwrite', action='store_true', help='replace output files that exist')


def run(options: dict) -> None:
    from mmsfdaca.apis.evaluate import evaluate

    evaluate(**options, verbose=True)
