"""The test score as training goes on, for curves such as SF-DACA's Figure 3."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from mmdet.registry import DATASETS, HOOKS
from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.model import BaseModel
from mmengine.runner import Runner

from mmsfdaca.engine.access import bare_model
from mmsfdaca.errors import InputError
from mmsfdaca.files import read_json, write_json

CURVE = 'curve.json'


def spread_over(size: int, count: int) -> list[int]:
    """Up to `count` evenly spaced indices: test sets are sorted by city or by patient."""
    return np.linspace(0, size, min(size, count), endpoint=False, dtype=int).tolist()


@HOOKS.register_module()
@dataclass(eq=False)
class ScoreCurveHook(Hook):
    """Score the model on part of the test set, and keep the metrics in `curve.json`.

    The weights are those of a run without it, and the teacher's epochs keep their length.
    """

    interval: int  # steps between points; the start and the end are points too
    images: int = 100  # how many test images to score

    priority = 'LOW'  # after the hooks that move weights

    def __post_init__(self) -> None:
        if self.interval < 1 or self.images < 1:
            raise InputError('ScoreCurveHook needs an interval and images of 1 or more')

    def before_train(self, runner: Runner) -> None:
        dataset = DATASETS.build(runner.cfg.test_dataloader.dataset)
        dataset.get_subset_(spread_over(len(dataset), self.images))
        self.loader = runner.build_dataloader(dict(runner.cfg.test_dataloader, dataset=dataset))
        self.evaluator = runner.build_evaluator(runner.cfg.test_evaluator)
        self.evaluator.dataset_meta = dataset.metainfo
        self.path = Path(runner.work_dir, CURVE)
        earlier = read_json(self.path) if runner.iter and self.path.is_file() else []
        self.points = [point for point in earlier if point['step'] <= runner.iter]
        if not runner.iter:
            self._score(runner, 0)

    def after_train_iter(self, runner: Runner, *args: object, **kwargs: object) -> None:
        if self.every_n_train_iters(runner, self.interval) and not self.is_last_train_iter(runner):
            self._score(runner, runner.iter + 1)

    def after_train(self, runner: Runner) -> None:
        self._score(runner, runner.iter)

    @torch.no_grad()
    def _score(self, runner: Runner, step: int) -> None:
        model: BaseModel = bare_model(runner).eval()
        for batch in self.loader:
            self.evaluator.process(model.val_step(batch), batch)
        model.train()
        metrics = self.evaluator.evaluate(len(self.loader.dataset))
        self.points.append(
            {'step': step} | {k: float(v) for k, v in metrics.items() if np.isfinite(v)}
        )
        if is_main_process():
            write_json(self.path, self.points)
