"""The counter by hand, and a step's operator calls and waits for the device."""

import warnings

import cv2
import pytest
import torch
from fast_cases import needs_gpu
from torchvision.ops import nms

from benchmarks.contenders import Package, paper
from benchmarks.counting import DEVICE, PeakMemory, counting
from benchmarks.step import counted, take_step

WAITS = {
    'item': (lambda x: x.sum().item(), 1),
    'truth': (lambda x: bool(x.any()), 1),
    'list': (lambda x: x.tolist(), 1),
    'download, then host work': (lambda x: x.cpu().nonzero().sum().item(), 1),
    'nonzero and unique': (lambda x: (x.nonzero(), x.unique()), 2),
    'boolean index': (lambda x: x[x > 1], 1),
    'list index': (lambda x: x[[1, 0]], 1),
    'nms': (lambda x: nms(x[None], x[:1], 0.5), 1),
    'blocking uploads': (lambda x: (torch.ones(2).to(x.device), x.new_tensor([1, 2])), 2),
    'made on the device': (lambda x: torch.ones(2, device=x.device).sum().item(), 1),
    'upload without blocking': (lambda x: torch.ones(4).to(x.device, non_blocking=True) + x, 0),
    'index on the device': (lambda x: x[x.argsort()], 0),
}


@pytest.mark.parametrize('name', WAITS)
def test_what_counts_as_a_wait(name):
    action, expected = WAITS[name]
    with counting() as counts:
        action(torch.arange(4.0, device=DEVICE))
    assert counts.waits.total() == expected


def test_calls_include_views_and_the_backward_pass():
    weight = torch.ones(2, requires_grad=True)
    with counting() as counts:
        weight[:1].sum().backward()
    assert +counts.calls == dict(slice=1, sum=1, ones_like=1, expand=1, slice_backward=1)


def test_peak_memory_by_hand():
    with PeakMemory() as memory:
        kept = torch.ones(100).add(1)[:10]
        kept.add_(torch.ones(10))
    assert memory.peak == 800


def small_images(labels):
    scenario = paper(narrow=True)
    scenario.run['model']['detector']['test_cfg']['rcnn']['max_per_img'] = labels
    scenario.images = [cv2.resize(image, (320, 160)) for image in scenario.images]
    return scenario


def test_a_step_makes_fewer_calls_and_waits_than_the_stock_one():
    counts = counted(small_images(15), steps=2)
    assert counts['calls_ratio_fp32'] < 1 / 2
    assert counts['waits']['default'] <= 12 < counts['waits']['baseline']


@pytest.mark.parametrize('labels', [1, 100])
def test_waits_do_not_depend_on_the_number_of_boxes(labels):
    scenario = small_images(labels)
    step = Package(scenario, 'cpu', 'fp32')
    with counting(step.model) as counts:
        take_step(step, scenario, 0)
        counts.clear()
        take_step(step, scenario, 1)
    assert step.figures['teacher.labels_per_image'] == labels
    assert counts.waits.total() == 12


@needs_gpu
def test_a_gpu_waits_as_seldom_as_was_counted():
    scenario = small_images(15)
    step = Package(scenario, 'cuda')
    take_step(step, scenario, 0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter('always')
        torch.cuda.set_sync_debug_mode('warn')
        take_step(step, scenario, 1)
        torch.cuda.set_sync_debug_mode('default')
    assert 0 < sum('synchronizing CUDA operation' in str(w.message) for w in caught) <= 12
