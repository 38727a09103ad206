"""What test_distributed.py puts into each process. As a script, it trains and tests some runs."""

import sys
from pathlib import Path

import torch
from mmdet.registry import HOOKS, MODELS
from mmengine.dist import get_rank
from mmengine.hooks import Hook

from mmsfdaca.engine.guard import HealthGuardHook
from mmsfdaca.models.labelers import ScoreThreshold


@MODELS.register_module(force=True)
class BlindSecondRank(ScoreThreshold):
    def forward(self, step, net):
        return [found[:0] if get_rank() else found for found in super().forward(step, net)]


@HOOKS.register_module(force=True)
class RankProbe(Hook):
    """Saves what this rank ends with. It can make every box vanish after `collapse_at` steps."""

    def __init__(self, collapse_at=None):
        self.collapse_at = collapse_at
        self.losses = []

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.losses.append(float(outputs['loss'].detach()))
        if len(self.losses) == self.collapse_at:
            runner.model.module.student.roi_head.bbox_head.fc_cls.bias.data[-1] = 50

    def after_train(self, runner):
        [guard] = [hook for hook in runner.hooks if isinstance(hook, HealthGuardHook)]
        weights = runner.model.module.state_dict()
        state = dict(weights=weights, history=guard.history, losses=self.losses)
        torch.save(state, Path(runner.work_dir, f'rank{runner.rank}.pt'))


if __name__ == '__main__':
    from mmsfdaca.apis.test import test
    from mmsfdaca.apis.train import train

    for config in map(Path, sys.argv[1:]):
        train(config, launcher='pytorch')
    metrics = test(config, config.with_name('source.pth'), launcher='pytorch')
    torch.save(
        {k: float(v) for k, v in metrics.items()}, config.with_name(f'scores{get_rank()}.pt')
    )
