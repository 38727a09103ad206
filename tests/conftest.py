import gc
import multiprocessing
import os

os.environ.setdefault('OMP_NUM_THREADS', '1')  # the models are tiny, and tests run side by side

import pytest
import torch
from hypothesis import settings

import mmsfdaca  # noqa: F401  (lets mmdet import on mmcv-lite)

settings.register_profile('seeded', derandomize=True, deadline=None, database=None)
settings.load_profile('seeded')


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all that the libraries' imports have made


def pytest_unconfigure():
    gc.unfreeze()  # or triton reports its objects as leaked


@pytest.fixture(autouse=True)
def keep_the_start_method():
    """After mmengine's own runner, every later test would fork."""
    method = multiprocessing.get_start_method(allow_none=True)
    yield
    multiprocessing.set_start_method(method, force=True)


@pytest.fixture
def log_text(capfd):
    """What mmengine's loggers have printed since the last call."""
    return lambda: ''.join(capfd.readouterr())


@pytest.fixture(autouse=True)
def keep_the_thread_count():
    """Ultralytics' own `predict` raises it, and later sums would then round unlike a child's."""
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)
