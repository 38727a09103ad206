"""A stream of training batches that can start at any step and still be the same stream."""

import itertools
import random
import signal
from collections.abc import Iterator

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset


def seed_everything(*key: int) -> None:
    """Make every generator's state follow from `key`, so that none needs to be saved."""
    seed = int(np.random.SeedSequence(key).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


class _SeededItems(Dataset):
    """Seeds each item's random transforms, whichever worker happens to load it."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset

    def __getitem__(self, request: tuple[int, tuple[int, ...]]) -> dict:
        index, key = request
        seed_everything(*key)
        return self.dataset[index]


def batches_from(step: int, loader: DataLoader, *key: int) -> Iterator[dict]:
    """The loader's batches, pass after pass, from `step` on; earlier ones are never loaded."""

    def indices() -> Iterator[list[int]]:
        for sweep in itertools.count():
            if hasattr(sampler := getattr(loader.batch_sampler, 'sampler', None), 'set_epoch'):
                sampler.set_epoch(sweep)  # type: ignore[union-attr]
            yield from loader.batch_sampler or ()

    requests = (
        [(index, (*key, number, slot + 1)) for slot, index in enumerate(batch)]
        for number, batch in itertools.islice(enumerate(indices()), step, None)
    )
    return iter(
        DataLoader(
            _SeededItems(loader.dataset),
            batch_sampler=requests,
            num_workers=loader.num_workers,
            collate_fn=loader.collate_fn,
            pin_memory=loader.pin_memory,
            worker_init_fn=_leave_ctrl_c_to_the_loop,
        )
    )


def _leave_ctrl_c_to_the_loop(_worker: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
