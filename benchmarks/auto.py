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
JITTER = dict(type='StrongAugment', hue=0.05, grey_prob=0.1, max_sigma=0, erasing=False)
WHOLE_IMAGES = {f'{TERM}.tile_scales': None, 'train_dataloader.batch_size': 1}
QUAD = [
    dict(type='RegionConfidenceCrop', score_thr=0.05, outsiders='ignore'),
    dict(type='QuadComposite'),
]
VARIANTS = {
    'default': {},
    'source-statistics': {'model.labeler.target_shares': []},
    'no-tones': {'model.labeler.tones': []},
    'one-look': {'model.labeler.looks': [(0, 1.0, False)]},
    'no-mosaic': WHOLE_IMAGES | {f'{TERM}.transforms': [dict(type='FlipAndRescale'), JITTER]},
    'quad-composite': WHOLE_IMAGES | {f'{TERM}.transforms': QUAD},
    'no-rarity': {f'{TERM}.favour_rare': False},
    'no-jitter': {f'{TERM}.transforms': []},
    'hard-rois': {f'{TERM}.distil': False},
    'adam': {'optim_wrapper.optimizer': dict(type='AdamW', lr=1e-4, weight_decay=0)},
    'no-average': {'custom_hooks': [dict(type='AnchorStudentHook')]},
    'no-anchor': {'custom_hooks.1.least': 1},
    'rate-x100': {'optim_wrapper.optimizer.lr': 0.2},
}


def measure(args: argparse.Namespace, shift: str, variant: str, seed: int) -> dict:
    source, target = shift.split('2')
    detector = args.detector or [args.mini / f'{source}_r18.{kind}' for kind in ('py', 'pth')]
    run = dict(shift=shift, variant=variant, seed=seed)
    with tempfile.TemporaryDirectory() as out:
        if variant != 'source':
            changes = VARIANTS[variant] | {'train_dataloader.dataset.indices': args.images}
            options = dict(seed=seed, iters=args.iters, cfg_options=changes)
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
    parser.add_argument('--images', type=int, help='adapt on this many only')
    parser.add_argument('--detector', nargs=2, metavar=('CONFIG', 'CHECKPOINT'))
    args = parser.parse_args()
    for shift in args.shifts:
        for variant in args.variants:
            for seed in args.seeds[:1] if variant == 'source' else args.seeds:
                print(json.dumps(measure(args, shift, variant, seed)), flush=True)


if __name__ == '__main__':
    main()
