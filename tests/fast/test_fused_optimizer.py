"""The fused optimiser takes the default one's steps, and resumes exactly."""

import copy
from functools import partial

import pytest
import torch
from fast_cases import DEVICES, pyramid
from mmengine.optim import build_optim_wrapper
from torch import nn
from toys import tiny_run

from mmsfdaca.apis.train import run_training
from mmsfdaca.engine.fused_optimizer import with_fused_optimizer


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('optimizer', [dict(type='SGD', momentum=0.9), dict(type='AdamW')])
def test_a_late_gradient_and_state_in_another_layout(optimizer, device):
    torch.manual_seed(0)
    config = dict(type='OptimWrapper', optimizer=dict(optimizer, lr=0.01, weight_decay=0.1))
    stock = nn.Sequential(nn.Conv2d(3, 3, 3), nn.Conv2d(3, 3, 3)).to(device)
    ours = copy.deepcopy(stock).to(memory_format=torch.channels_last)
    fused = with_fused_optimizer(partial(build_optim_wrapper, ours), config)
    for model, wrapper in ((stock, build_optim_wrapper(stock, config)), (ours, fused)):
        for step in range(4):
            for weight in model[: 1 + step // 2].parameters():
                ramp = torch.arange(weight.numel(), device=device).view(weight.shape)
                (weight * ramp.sin()).square().sum().backward()
            wrapper.step()
            wrapper.zero_grad()
            for state in wrapper.optimizer.state.values():
                state.update({name: value.contiguous() for name, value in state.items()})
    assert fused.param_groups[0]['fused']
    torch.testing.assert_close(ours.state_dict(), stock.state_dict())


@pytest.mark.skipif(torch.cuda.is_available(), reason='only a CPU repeats itself bit for bit')
def test_a_run_in_bf16_resumes_bit_for_bit(tmp_path):
    options = {'model.precision': 'bf16', 'train_cfg.max_epochs': 2}
    run = tiny_run(tmp_path, options=options, detector=pyramid({'backbone.frozen_stages': 1}))
    whole = run_training(copy.deepcopy(run))
    again = dict(run, work_dir=str(tmp_path / 'again'), resume=str(tmp_path / 'run/epoch_1.pth'))
    resumed = run_training(again)
    assert resumed.optim_wrapper.param_groups[0]['fused']
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)
