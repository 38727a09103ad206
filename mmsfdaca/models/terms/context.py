"""For labelers and terms that need more of the run than its present batch."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import torch
from mmdet.registry import DATASETS
from mmdet.structures import SampleList
from mmengine.dist import broadcast
from mmengine.runner import Runner
from torch import Tensor
from torch.utils.data import Dataset
from torchvision.transforms.v2 import functional as TF

from mmsfdaca.errors import InputError
from mmsfdaca.models.parts import Part
from mmsfdaca.models.views import TargetImages, View

MEAN_IMAGE_SIZE = [256, 256]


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
        return max(100, self.steps * self.runner.train_dataloader.batch_sampler.batch_size)

    @property
    def target(self) -> Dataset:
        return self.runner.train_dataloader.dataset

    @cached_property
    def source(self) -> Dataset:
        if not (config := self.runner.cfg.get('source_dataset')):
            raise InputError(
                'this recipe is not source-free: it needs labelled source images. Run it with '
                '`train` or `benchmark`, on a scenario that sets source_dataset'
            )
        return DATASETS.build(config)

    def load(self, dataset: Dataset, indices: Iterable[int]) -> tuple[View, SampleList]:
        items = [dataset[int(index)] for index in indices]
        device = next(self.runner.model.parameters()).device
        samples = [item['data_samples'] for item in items]
        return View.of([item['inputs'].to(device) for item in items], samples), samples

    def draw(self, count: int, among: list[int] | None = None) -> View:
        """Target images at random. The loop seeds each step, so a resumed run draws the same."""
        indices = np.random.choice(among or len(self.target), count)  # type: ignore[arg-type]
        return self.load(self.target, indices)[0]


class InContext(Part):
    """Mix this into a labeler or a term to give it `self.context`; see `RunContextHook`."""

    given_context: RunContext | None = None

    @property
    def context(self) -> RunContext:
        if self.given_context is None:
            raise InputError(
                f"{type(self).__name__} needs dict(type='RunContextHook') in custom_hooks"
            )
        return self.given_context


def mean_image(images: TargetImages, count: int) -> Tensor:
    """The pixelwise mean of up to `count` images, each resized to `MEAN_IMAGE_SIZE`."""
    total = torch.zeros(3, *MEAN_IMAGE_SIZE, device=images.device)
    for view in images.sample(count):
        total += TF.resize(view.images[0], MEAN_IMAGE_SIZE)
    return total / min(count, len(images))


def agree_across_ranks(*tensors: Tensor) -> None:
    """Overwrite each with the first rank's: on GPUs the same sums need not give the same bits."""
    for tensor in tensors:
        broadcast(shared := tensor.detach().contiguous())
        tensor.detach().copy_(shared)
