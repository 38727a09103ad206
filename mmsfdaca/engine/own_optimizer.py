"""A second optimiser, for the layers of one loss term."""

from dataclasses import dataclass

import torch
from mmdet.registry import HOOKS, OPTIMIZERS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmsfdaca.engine.access import bare_model


@HOOKS.register_module()
@dataclass(eq=False)
class TermOptimizerHook(Hook):
    """Takes a term's layers, such as its discriminators, from the run's optimiser to their own."""

    term: str  # its name in `model.terms`
    optimizer: dict  # use one like Adam that ignores the gradients' scale, which `--amp` changes

    def before_run(self, runner: Runner) -> None:
        self.weights = list(bare_model(runner).get_submodule(f'terms.{self.term}').parameters())
        self.own_optimizer = OPTIMIZERS.build(dict(self.optimizer, params=self.weights))

    def before_train(self, runner: Runner) -> None:
        self._take_from(runner.optim_wrapper.optimizer)

    def after_train_iter(self, runner: Runner, *args: object, **kwargs: object) -> None:
        gradients = [weight.grad for weight in self.weights if weight.grad is not None]
        if torch.nn.utils.get_total_norm(gradients).isfinite():  # --amp overflows now and then
            self.own_optimizer.step()
        self.own_optimizer.zero_grad()

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        checkpoint[f'{self.term}_optimizer'] = self.own_optimizer.state_dict()

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if runner._resume:
            self._take_from(runner.optim_wrapper.optimizer)  # as it was when its state was saved
            self.own_optimizer.load_state_dict(checkpoint[f'{self.term}_optimizer'])

    def _take_from(self, optimizer: torch.optim.Optimizer) -> None:
        own = set(self.weights)
        for group in optimizer.param_groups:
            group['params'] = [weight for weight in group['params'] if weight not in own]
