"""`auto` on a screening set: grey images, nine in ten of them empty.

python benchmarks/screening.py [SEED]
"""

import sys
import tempfile
from pathlib import Path

import mmsfdaca
from mmsfdaca.apis.demo import CONFIG, FOG, train_source
from mmsfdaca.demo.scenes import write_scenes


def main(seed: int = 0) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_scenes(folder / 'clear', 400, 3 * seed, grey=True)
        write_scenes(folder / 'target', 400, 3 * seed + 1, FOG, empty=0.9, grey=True)
        val = write_scenes(folder / 'val', 400, 3 * seed + 2, FOG, empty=0.9, grey=True)
        source = train_source(folder, folder / 'source', seed)
        summary = mmsfdaca.adapt(
            CONFIG, source, folder / 'target', folder / 'out', val=val, seed=seed
        )
    after = summary['val']
    print(f'Stopped early: {summary["stopped"]}')
    for label, figures in dict(source=after['against'], adapted=after).items():
        found = figures['sensitivity']['0.3']
        print(f'{label}: sensitivity at 0.3 {found:.3f}, AUC {figures["AUC"]:.3f}')


if __name__ == '__main__':
    main(*map(int, sys.argv[1:]))
