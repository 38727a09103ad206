"""Arguments that several verbs take."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any


class ConfigOptions(argparse.Action):
    def __call__(self, *args: Any, **kwargs: Any) -> None:
        from mmengine.config import DictAction  # slow to import, so only when the option is used

        parser, _, values = args[:3]
        if odd := [value for value in values if '=' not in value]:
            parser.error(f'{self.option_strings[0]} takes KEY=VALUE, not {odd[0]!r}')
        DictAction(self.option_strings, self.dest)(*args, **kwargs)


class Renamings(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        pairs = [text.partition('=')[::2] for text in values]
        if odd := [text for text, pair in zip(values, pairs) if not all(pair)]:
            parser.error(f'{option}: expected OLD=NEW, got {odd[0]!r}')
        setattr(namespace, self.dest, dict(pairs))


def add_class_map(add_argument: Callable) -> None:
    add_argument(
        '--class-map',
        nargs='+',
        action=Renamings,
        metavar='OLD=NEW',
        help='rename classes, of the detector or the annotations, so that they match or merge',
    )


def add_cfg_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--cfg-options',
        nargs='+',
        action=ConfigOptions,
        metavar='KEY=VALUE',
        help='override the config, as in model.labeler.score_thr=0.7',
    )


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--overwrite', action='store_true', help='replace earlier results')


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--device', help='cpu, cuda or cuda:N (default: a GPU, if there is one)')


def add_which(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--which',
        choices=['student', 'teacher'],
        help="the network to take from a training checkpoint (default: the recipe's result)",
    )


def given(args: argparse.Namespace) -> dict:
    """The arguments that were given, so that the functions' own defaults serve the rest."""
    return {name: value for name, value in vars(args).items() if value is not None}


def print_outcome(summary: dict) -> None:
    from mmsfdaca.errors import one_line
    from mmsfdaca.report.verdict import verdict, warnings

    print(*map(one_line, verdict(summary) + warnings(summary)), sep='\n')
    print('Detector:', ' and '.join(filter(None, map(summary.get, ('config', 'checkpoint')))))
    print(f'Report: {Path(summary["checkpoint"]).with_name("report.html")}')


def add_runner_arguments(parser: argparse.ArgumentParser) -> None:
    """What `train` and `test` share with MMDetection's tools."""
    parser.add_argument('config', help='a config file, or a shipped name such as sfdaca/c2f')
    parser.add_argument('--work-dir', help='where logs and checkpoints go')
    parser.add_argument('--launcher', choices=['none', 'pytorch', 'slurm', 'mpi'], default='none')
    parser.add_argument('--local_rank', '--local-rank', help=argparse.SUPPRESS)
    add_device(parser)
    add_cfg_options(parser)
    add_overwrite(parser)


def runner_options(args: argparse.Namespace) -> dict:
    """Launchers also put the local rank in the environment, which is where it is read."""
    return {name: value for name, value in vars(args).items() if name != 'local_rank'}
