import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('out', metavar='DIR', help='the folder that adapt wrote')


def run(options: dict) -> None:
    from mmsfdaca.report.page import write_report

    print(f'Report: {write_report(options["out"])}')
