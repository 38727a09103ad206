"""The accuracy of what `mmsfdaca adapt` hands over, on the mini benchmark.

    python benchmarks/auto.py MINI_DIR pbc2bccd day2fog --seeds 0 1 --variants default one-look

Prints a line of JSON for each run. The source detector is the variant `source`.
"""

import argparse
import json
import tempfile
from pathlib import Path

import mmsfdaca

TERM = 'model.terms.consensus'
COMPOSITE = dict(
    type='ConsensusTraining',
    distil=False,
    transforms=[
        dict(type='RegionConfidenceCrop', score_thr=0.05, outsiders='ignore'),
        dict(type='QuadComposite'),
    ],
)
VARIANTS = {
    'default': {},
    'source-statistics': {'model.labeler.target_shares': []},
    'no-tones': {'model.labeler.tones': []},
    'one-look': {'model.labeler.looks': [(0, 1.0, False)]},
    'no-distillation': {f'{TERM}.distil': False},
    'no-augmentation': {f'{TERM}.transforms': []},
    'no-average': {'custom_hooks': [dict(type='AnchorStudentHook')]},
    'no-anchor': {'custom_hooks': [dict(type='AverageStudentHook')]},
    'with-composite': {'model.terms.composite': COMPOSITE},
    'rate-x100': {'optim_wrapper.optimizer.lr': 5e-3},
}


def measure(args: argparse.Namespace, shift: str, variant: str, seed: int) -> dict:
    source, target = shift.split('2')
    detector = args.detector or [args.mini / f'{source}_r18.{kind}' for kind in ('py', 'pth')]
    run = dict(shift=shift, variant=variant, seed=seed)
    with tempfile.TemporaryDirectory() as out:
        if variant != 'source':
            options = dict(seed=seed, iters=args.iters, cfg_options=VARIANTS[variant])
            images = args.mini / f'{target}_train'
            summary = mmsfdaca.adapt(*detector, images, out, no_images=True, **options)
            detector = summary['config'], summary['checkpoint']
            run |= {key: summary[key] for key in ('steps', 'stopped', 'seconds')}
        val = args.mini / f'{target}_val.json'
        figures = mmsfdaca.evaluate(val, mmsfdaca.predict(*detector, val), metric='ap')
    by_class = {name: round(ap, 1) for name, ap in figures['AP'].items()}
    return dict(run, mAP=round(figures['mAP'], 2), **by_class)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('mini', type=Path)
    parser.add_argument('shifts', nargs='+')
    parser.add_argument('--seeds', nargs='+', type=int, default=[0])
    parser.add_argument('--variants', nargs='+', choices=['source', *VARIANTS], default=['default'])
    parser.add_argument('--iters', type=int)
    parser.add_argument('--detector', nargs=2, metavar=('CONFIG', 'CHECKPOINT'))
    args = parser.parse_args()
    for shift in args.shifts:
        for variant in args.variants:
            for seed in args.seeds[:1] if variant == 'source' else args.seeds:
                print(json.dumps(measure(args, shift, variant, seed)), flush=True)


if __name__ == '__main__':
    main()
