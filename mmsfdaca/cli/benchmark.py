import argparse
import sys

from mmsfdaca.cli.shared import ConfigOptions, add_cfg_options, add_device


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('scenarios', nargs='+', metavar='SCENARIO', help='a name such as c2f, or a file')
    add(
        '--recipes',
        nargs='+',
        default=['source', 'sfdaca'],
        metavar='ROW',
        help='source, oracle, a recipe by name or file, "RECIPE KEY=VALUE ..." or ablations/NAME '
        '(default: source sfdaca)',
    )
    add('--seeds', nargs='+', type=int, default=[0], metavar='N', help='(default: 0)')
    add('--out', default='work_dirs/benchmark', metavar='DIR', help='(default: %(default)s)')
    add('--checkpoints', nargs='+', default=[], metavar='FILE', help='a source model a scenario')
    add('--classes', nargs='+', metavar='NAME', help="only these of the detector's classes occur")
    add('--iters', type=int, metavar='N', help="every row's steps, in the scenario's epochs")
    add_cfg_options(parser)
    add_device(parser)
    add(
        '--source-options',
        nargs='+',
        action=ConfigOptions,
        metavar='KEY=VALUE',
        help="override the source model's training config",
    )
    add('--curve', type=int, metavar='STEPS', help='plot mAP on 100 test images, this often')
    add('--pictures', type=int, default=2, metavar='N', help='before and after, a row (default: 2)')
    add(
        '--jobs',
        type=int,
        metavar='N',
        help='runs at a time (default: one a GPU); 0: no subprocess',
    )
    add('--dry-run', action='store_true', help='list the runs and check that the data is there')
    add('--overwrite', action='store_true', help='do finished runs again')


def run(args: argparse.Namespace) -> None:
    from mmsfdaca.benchmark import benchmark
    from mmsfdaca.errors import one_line
    from mmsfdaca.report.tables import as_text

    summary = benchmark(**vars(args))
    if not args.dry_run:
        print(f'{as_text(summary)}\nThe tables and figures are in {args.out}/report')
    if lines := [f'failed: {one["run"]}: {one["error"]}' for one in summary['failures']]:
        sys.exit('\n'.join(map(one_line, lines)))
