import argparse
from functools import partial

from mmsfdaca.datasets.converters import DATASETS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('dataset', metavar='DATASET', choices=DATASETS, help=', '.join(DATASETS))
    parser.add_argument('raw_dir', metavar='RAW_DIR', help='the folder that holds the download')
    parser.add_argument('--out', metavar='DIR', required=True, help='where NAME_SPLIT.json goes')
    parser.add_argument('--name', help="NAME; by default the dataset's, with its filters")
    parser.add_argument('--overwrite', action='store_true', help='replace an earlier result')
    parser.add_argument('--workers', type=int, metavar='N', help='processes (default: all cores)')

    # An option that is not given is not passed on, so each dataset keeps its own default.
    group = parser.add_argument_group('options of some datasets')
    option = partial(group.add_argument, default=argparse.SUPPRESS)
    option(
        '--splits',
        nargs='+',
        choices=('train', 'val'),
        help='cityscapes, foggy-cityscapes, bdd100k: convert only these',
    )
    option(
        '--polygons',
        action='store_true',
        help='cityscapes, foggy-cityscapes: bound whole outlines, not visible pixels',
    )
    option(
        '--fog',
        nargs='+',
        type=float,
        metavar='LEVEL',
        help='foggy-cityscapes: any of 0.005, 0.01 and 0.02 (default: 0.02)',
    )
    option(
        '--labels',
        metavar='PATH',
        help="foggy-cityscapes: Cityscapes' folder; inbreast: Ribli's TSV; dicom: the CSV of boxes",
    )
    option('--vans', action='store_true', help='kitti: count vans as cars')
    option(
        '--time-of-day',
        nargs='+',
        metavar='TIME',
        help='bdd100k: daytime (default), night, dawn/dusk, undefined or any',
    )
    option(
        '--weather',
        nargs='+',
        help='bdd100k: clear, overcast, "partly cloudy", rainy, snowy, foggy, undefined or any '
        '(default)',
    )
    option('--release', choices=('2018', 'det_20'), help='bdd100k: default: 2018 if it is there')
    option('--lesions', nargs='+', choices=('mass', 'calc'), help='ddsm: default: both')
    option(
        '--val-share',
        type=float,
        metavar='SHARE',
        help='inbreast (default: 0.3), dicom (0.2): share of the images to hold out, by patient',
    )
    option('--seed', type=int, metavar='N', help='inbreast, dicom: picks those patients')
    option(
        '--classes',
        nargs='+',
        metavar='CLASS',
        help='voc, dicom: the classes to keep, in order; yolo: the names of 0, 1, ...',
    )


def run(options: dict) -> None:
    from mmsfdaca.apis.convert import convert
    from mmsfdaca.datasets.converters.table import print_summary

    print_summary(convert(**options))
