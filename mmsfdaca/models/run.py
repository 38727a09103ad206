"""What labelers and terms may know about the run that they are in."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import batched

import numpy as np
import torch
from mmdet.registry import DATASETS
from mmengine.dataset import BaseDataset
from mmengine.dist import all_gather_object, get_dist_info
from mmengine.runner import Runner

from mmsfdaca.compat.heap import trim_heap
from mmsfdaca.datasets.progress import with_progress
from mmsfdaca.detectors import View
from mmsfdaca.errors import InputError

CPU_BATCH, GPU_BATCH = 1, 16
BATCHES_BETWEEN_TRIMS = 16


def shuffled(count: int) -> np.ndarray:
    """The indices in a fair order, which is the same in every run and on every rank."""
    return np.random.default_rng(0).permutation(count)


@dataclass
class TargetImages:
    """The target images outside the training order, for work before or beside training."""

    dataset: BaseDataset
    device: torch.device

    def __len__(self) -> int:
        return len(self.dataset)

    def load(self, indices: Iterable[int]) -> View:
        items = [self.dataset[int(index)] for index in indices]
        inputs = [item['inputs'].to(self.device) for item in items]
        return View.of(inputs, [item['data_samples'] for item in items])

    def sample(self, count: int | None = None) -> Iterator[View]:
        """Up to `count` images, one a view, in `shuffled` order."""
        return self.batches(1, count)

    def batches(self, size: int, count: int | None) -> Iterator[View]:
        """The same sample, `size` images a view."""
        return map(self.load, batched(shuffled(len(self))[:count], size))

    def map[T](self, work: Callable[[View], list[T]], indices: np.ndarray, label: str) -> list[T]:
        """`work` gives a result for each image. The ranks share it, and each gets them all."""
        rank, ranks = get_dist_info()
        size = CPU_BATCH if self.device.type == 'cpu' else GPU_BATCH
        views = map(self.load, batched(with_progress(indices[rank::ranks], label), size))
        own: list[T] = []
        for count, view in enumerate(views, start=1):
            own += work(view)
            if count % BATCHES_BETWEEN_TRIMS == 0:
                trim_heap()
        shares = all_gather_object(own)
        return [shares[at % ranks][at // ranks] for at in range(len(indices))]


class RunContext:
    """The run's length and data. Unlike what `prepare` is given, it is there after a resume too."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner

    @property
    def steps(self) -> int:
        return self.runner.max_iters

    @property
    def progress(self) -> float:
        """The share of the steps that is done."""
        return self.runner.iter / self.steps

    @property
    def affordable_images(self) -> int:
        """How many images preparation can look at without outlasting the run."""
        batch_size = self.runner.train_dataloader.batch_sampler.batch_size
        return max(100, self.steps * batch_size * self.runner.world_size)

    @property
    def optim_wrapper(self) -> dict:
        """The config of the run's optimiser."""
        return self.runner.cfg.optim_wrapper

    @cached_property
    def images(self) -> TargetImages:
        device = next(self.runner.model.parameters()).device
        return TargetImages(self.runner.train_dataloader.dataset, device)

    @cached_property
    def source(self) -> BaseDataset:
        if not (config := self.runner.cfg.get('source_dataset')):
            raise InputError(
                'this recipe is not source-free: it needs labelled source images. Run it with '
                '`train` or `benchmark`, on a scenario that sets source_dataset'
            )
        return DATASETS.build(config)

    def draw(self, count: int, among: list[int] | None = None) -> View:
        """Target images at random. The loop seeds each step, so a resumed run draws the same."""
        return self.images.load(np.random.choice(among or len(self.images), count))


def given(context: RunContext | None) -> RunContext:
    if context is None:
        raise InputError(
            "this recipe needs runner_type='SafeRunner', or dict(type='RunContextHook') in "
            'custom_hooks'
        )
    return context
