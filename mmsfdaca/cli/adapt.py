import argparse
import os

from mmsfdaca.cli.shared import add_detector_and_images, add_shared, print_outcome
from mmsfdaca.compat.launchers import is_first_process


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_detector_and_images(parser)
    add = parser.add_argument
    add('--out', required=True, metavar='DIR', help='for the adapted detector and its report')
    add('--max-images', type=int, metavar='N', help='of more, a random sample (default: 5000)')
    add('--recipe', metavar='NAME_OR_FILE', help='the method (default: auto)')
    add_shared(parser, '--classes')
    add('--iters', type=int, metavar='N', help='steps (default: from the number of images)')
    add('--labelled', metavar='COCO.json', help='a few labelled target images to train on too')
    add(
        '--val',
        action='append',
        metavar='COCO.json',
        help='labelled target images, only for the verdict; again for another set, such as the old',
    )
    add('--score-thr', type=float, metavar='SCORE', help='the threshold that you deploy with now')
    add_shared(parser, '--class-map', '--seed')
    add('--no-images', action='store_true', help='keep pixels and file names out of the report')
    add('--resume', action='store_true', help='carry on with the run in DIR')


def run(options: dict) -> None:
    from mmsfdaca.apis.adapt import adapt

    launcher = 'pytorch' if 'TORCHELASTIC_RUN_ID' in os.environ else 'none'
    summary = adapt(**options, launcher=launcher)
    if is_first_process(launcher):
        print_outcome(summary)
