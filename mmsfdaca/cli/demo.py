import argparse
from pathlib import Path

from mmsfdaca.cli.shared import add_device, add_overwrite, print_outcome


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--out', default='work_dirs/demo', metavar='DIR', help='(%(default)s)')
    parser.add_argument('--seed', type=int, default=0, metavar='N', help='(%(default)s)')
    add_device(parser)
    add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from mmsfdaca.apis.demo import demo

    print_outcome(demo(**vars(args)))
    print(f'Pictures: {Path(args.out, "pictures")}')
