"""Hooks that connect a recipe's parts to the run."""

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmsfdaca.engine.access import bare_model
from mmsfdaca.models.run import RunContext


@HOOKS.register_module()
class RunContextHook(Hook):
    """Gives the model its `RunContext` under a runner other than `SafeRunner`, which does so."""

    def before_run(self, runner: Runner) -> None:
        bare_model(runner).attach(RunContext(runner))


@HOOKS.register_module()
class NoTrainingHook(Hook):
    """For a method that is all preparation: the run is one empty epoch, saved and validated."""

    priority = 'HIGHEST'  # the other hooks read the run's length

    def before_train(self, runner: Runner) -> None:
        runner.train_loop._max_epochs, runner.train_loop._max_iters = 1, 0
