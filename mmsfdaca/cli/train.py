import argparse

from mmsfdaca.cli.shared import add_runner_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_runner_arguments(parser)
    parser.add_argument(
        '--resume',
        nargs='?',
        const=True,
        type=lambda path: path == 'auto' or path,
        metavar='CHECKPOINT',
        help='carry on from this checkpoint, or from the newest in the work directory',
    )
    parser.add_argument('--amp', action='store_true', help='fp16 with loss scaling, on a GPU')
    parser.add_argument('--auto-scale-lr', action='store_true', help='scale by the batch size')


def run(options: dict) -> None:
    from mmsfdaca.apis.train import train

    train(**options)
