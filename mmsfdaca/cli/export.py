import argparse

from mmsfdaca.cli.shared import add_shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('checkpoint', help='a checkpoint written during training')
    parser.add_argument('--out', required=True, metavar='DIR', help='for the plain detector')
    parser.add_argument('--config', help='use this config, not the one inside the checkpoint')
    add_shared(parser, '--which', '--overwrite')


def run(options: dict) -> None:
    from mmsfdaca.apis.export import export

    print('Wrote', ' and '.join(export(**options).values()))
