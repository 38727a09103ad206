"""Batched casts give what autocast gives."""

import copy

import pytest
import torch
from fast_cases import DEVICES
from mmengine.model import BaseModel
from torch import nn

from mmsfdaca.models.fast.casts import BatchedCasts
from mmsfdaca.models.fast.precision import computing_in, remembering_casts
from mmsfdaca.models.losses import parse_losses


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen = nn.Conv2d(3, 4, 3).requires_grad_(False)
        self.conv = nn.Conv2d(4, 4, 3, bias=False)
        self.linear = nn.Linear(4, 2)
        self.unused = nn.Linear(4, 2)

    def forward(self, images, dtype):
        with computing_in(dtype, images.device):
            return self.linear(self.conv(self.frozen(images)).mean(dim=(2, 3))).float()


def two_passes(net, images, dtype=torch.bfloat16):
    with remembering_casts(images.device):
        with torch.no_grad():
            net(images, dtype)
        return net(images, dtype).square().sum() + net(images.flip(0) * 2, dtype).sum()


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('dtype', [torch.bfloat16, torch.float32])
def test_losses_and_accumulated_gradients_are_autocasts(device, dtype):
    torch.manual_seed(0)
    stock = Net().to(device, memory_format=torch.channels_last)
    ours, casts = copy.deepcopy(stock), BatchedCasts()
    for images in torch.randn(3, 2, 3, 8, 8, device=device):
        expected = two_passes(stock, images, dtype)
        with casts.serving(ours, torch.bfloat16):
            loss = two_passes(ours, images, dtype)
        assert loss == expected
        (loss + expected).backward()
        for net in (stock, ours):
            net.conv.weight.data.mul_(1.5)  # as a fused optimiser does, it leaves no trace
    for mine, theirs in zip(ours.parameters(), stock.parameters()):
        torch.testing.assert_close(mine.grad, theirs.grad)
    assert ours.unused.weight.grad is None and ours.conv.weight.grad.any()


def test_two_steps_may_share_a_backward_pass():
    net, casts, images = Net(), BatchedCasts(), torch.randn(2, 3, 8, 8)
    [once] = torch.autograd.grad(two_passes(net, images), net.conv.weight)
    total = 0
    for _ in range(2):
        with casts.serving(net, torch.bfloat16):
            total += two_passes(net, images)
    total.backward()
    torch.testing.assert_close(net.conv.weight.grad, 2 * once)


def test_losses_add_up_as_in_mmengine():
    losses = dict(
        loss_a=torch.tensor(1.0), loss_b=[torch.rand(3), torch.rand(())], acc=torch.rand(2)
    )
    torch.testing.assert_close(parse_losses(losses), BaseModel.parse_losses(None, losses))
