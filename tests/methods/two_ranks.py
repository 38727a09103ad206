"""Run by torchrun: trains each config in a folder, and saves what this rank ends up with."""

import sys
from pathlib import Path

import torch

from mmsfdaca.apis.train import train
from mmsfdaca.methods.auto import choice, trial
from mmsfdaca.methods.labelled import rounds

# With random weights `auto` would stop at once, or hand the source back.
trial.shows_objects = lambda *_: True
choice.decide = rounds.decide = lambda *_: ('trained', 'it was told to')

for config in sorted(Path(sys.argv[1]).glob('*/run.py')):
    runner = train(config, launcher='pytorch')
    torch.save(runner.model.module.state_dict(), config.with_name(f'rank{runner.rank}.pth'))
