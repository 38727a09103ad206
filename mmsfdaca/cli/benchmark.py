import argparse
import sys

from mmsfdaca.cli.shared import KEY_VALUES, add_shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('scenarios', nargs='+', metavar='SCENARIO', help='a name such as c2f, or a file')
    add(
        '--recipes',
        nargs='+',
        metavar='ROW',
        help='source, oracle, a recipe by name or file, "RECIPE KEY=VALUE ..." or ablations/NAME '
        '(default: source sfdaca)',
    )
    add('--seeds', nargs='+', type=int, metavar='N', help='(default: 0)')
    add('--out', default='work_dirs/benchmark', metavar='DIR', help='(default: %(default)s)')
    add('--checkpoints', nargs='+', metavar='FILE', help='a source model a scenario')
    add_shared(parser, '--classes')
    add('--iters', type=int, metavar='N', help="every row's steps, in the scenario's epochs")
    add_shared(parser, '--cfg-options', '--device')
    add('--source-options', **KEY_VALUES, help="override the source model's training config")
    add('--curve', type=int, metavar='STEPS', help='plot mAP on 100 test images, this often')
    add('--pictures', type=int, metavar='N', help='before and after, a row (default: 2)')
    add(
        '--jobs',
        type=int,
        metavar='N',
        help='runs at a time (default: one a GPU); 0: no subprocess',
    )
    add('--dry-run', action='store_true', help='list the runs and check that the data is there')
    add('--overwrite', action='store_true', help='do finished runs again')


def run(options: dict) -> None:
    from mmsfdaca.benchmark import benchmark
    from mmsfdaca.errors import one_line
    from mmsfdaca.report.tables import as_text

    summary = benchmark(**options)
    if not options['dry_run']:
        print(f'{as_text(summary)}\nThe tables and figures are in {options["out"]}/report')
    if lines := [f'failed: {one["run"]}: {one["error"]}' for one in summary['failures']]:
        sys.exit('\n'.join(map(one_line, lines)))
