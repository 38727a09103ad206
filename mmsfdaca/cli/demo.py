import argparse
from pathlib import Path

from mmsfdaca.cli.shared import add_shared, print_outcome


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--out', default='work_dirs/demo', metavar='DIR', help='(%(default)s)')
    parser.add_argument('--seed', type=int, default=0, metavar='N', help='(%(default)s)')
    add_shared(parser, '--device', '--overwrite')


def run(options: dict) -> None:
    from mmsfdaca.apis.demo import demo

    print_outcome(demo(**options))
    print(f'Pictures: {Path(options["out"], "pictures")}')
