"""The two ways to take a step of SF-DACA, and the scenarios that they are compared on."""

import copy
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import torch
from mmdet.registry import DATASETS, MODELS
from mmdet.structures import DetDataSample
from mmengine.logging import MMLogger
from mmengine.optim import build_optim_wrapper
from mmengine.registry import init_default_scope
from torch import nn

import mmsfdaca.register  # noqa: F401
from mmsfdaca.checkpoint import read_checkpoint
from mmsfdaca.config import load_config
from mmsfdaca.detectors.mmdet.detector import build_network
from mmsfdaca.detectors.transfer import on_host
from mmsfdaca.engine.fused_optimizer import with_fused_optimizer
from tests import literal

LABELS_PER_IMAGE = 15


@dataclass
class Scenario:
    run: dict
    weights: dict
    images: list[np.ndarray]


def paper(narrow: bool = False) -> Scenario:
    """VGG16 at 600x1200, with random weights. A narrow one makes the same calls in less time."""
    head = 'roi_head.bbox_head'
    options = {
        'backbone.pretrained': None,
        f'{head}.pretrained': None,
        'test_cfg.rcnn.max_per_img': LABELS_PER_IMAGE,
    }
    if narrow:
        sizes = ['rpn_head.in_channels', 'rpn_head.feat_channels', f'{head}.in_channels']
        sizes += [f'{head}.fc_out_channels', 'roi_head.bbox_roi_extractor.out_channels']
        options |= {'backbone.width': 2, **dict.fromkeys(sizes, 16)}
    options = {f'model.detector.{key}': value for key, value in options.items()}
    options |= {'model.labeler.score_thr': 0, 'optim_wrapper.optimizer.lr': 1e-6}
    run = load_config('sfdaca/c2f', options)
    torch.manual_seed(0)
    detector = build_network(run['model']['detector'])
    MMLogger.get_current_instance().setLevel('WARNING')
    detector.init_weights()
    coarse = np.random.default_rng(0).integers(0, 256, (4, 30, 60, 3), np.uint8)
    return Scenario(run, detector.state_dict(), [cv2.resize(c, (1200, 600)) for c in coarse])


def mini() -> Scenario:
    """The trained road detector of the mini benchmark, on its foggy frames."""
    run = load_config('mini/day2fog')
    weights = read_checkpoint(run['load_from'])['state_dict']
    init_default_scope('mmdet')
    frames = DATASETS.build(run['train_dataloader']['dataset'])
    images = [frames[index]['inputs'].permute(1, 2, 0).numpy().copy() for index in range(20)]
    return Scenario(run, weights, images)


class Baseline:
    """Algorithm 1 as tests/literal.py has it, with PyTorch's default optimiser."""

    def __init__(self, scenario: Scenario, device: str, amp: bool = False, **sgd: bool) -> None:
        teacher = build_network(scenario.run['model']['detector'])
        teacher.load_state_dict(scenario.weights)
        self.model = nn.ModuleList([teacher.to(device), copy.deepcopy(teacher)])
        self.threshold = scenario.run['model']['labeler']['score_thr']
        config = copy.deepcopy(scenario.run['optim_wrapper'])
        config['optimizer'].update(sgd)
        if amp:
            config.update(type='AmpOptimWrapper', loss_scale='dynamic')
        self.optimizer = build_optim_wrapper(self.model[1], config)

    def __call__(self, image: np.ndarray) -> float:
        with self.optimizer.optim_context(self.model):
            # The student's first call has no gradient, and autocast would remember its casts so.
            torch.set_autocast_cache_enabled(False)
            loss = literal.total_loss(*self.model, [image], self.threshold)
            torch.set_autocast_cache_enabled(True)
        if not torch.is_tensor(loss):
            return 0.0
        self.optimizer.update_params(loss)
        return loss.item()


class Package:
    """A step as the training loop takes it."""

    def __init__(self, scenario: Scenario, device: str, precision: str = 'auto') -> None:
        self.model = MODELS.build(dict(scenario.run['model'], precision=precision))
        self.model.load_state_dict(scenario.weights)
        build = partial(build_optim_wrapper, self.model.to(device))
        self.optimizer = with_fused_optimizer(build, scenario.run['optim_wrapper'])

    def __call__(self, image: np.ndarray) -> float:
        pixels = torch.from_numpy(image).permute(2, 0, 1).contiguous()
        batch = dict(inputs=[pixels], data_samples=[DetDataSample()])
        self.figures = on_host(self.model.train_step(batch, self.optimizer))
        return self.figures['loss'].item()
