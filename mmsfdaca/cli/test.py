import argparse

from mmsfdaca.cli.shared import add_runner_arguments, add_shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_runner_arguments(parser)
    parser.add_argument('checkpoint', help='a plain or a teacher-student checkpoint')
    parser.add_argument('--out', help='keep the predictions: .json (COCO results) or .pkl')
    parser.add_argument('--show-dir', help='draw true and predicted boxes into this folder')
    add_shared(parser, '--which')


def run(options: dict) -> None:
    from mmsfdaca.apis.test import test

    test(**options)
