import numpy as np
import pytest
import torch

from mmsfdaca.methods.auto.muon import RelativeMuon, orthogonalised


@pytest.mark.parametrize('shape', [(6, 20), (20, 6), (1, 9)])
def test_singular_values_follow_the_polynomial_and_directions_stay(shape):
    matrix = np.random.default_rng(0).normal(size=shape)
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    values /= np.linalg.norm(matrix)
    for _ in range(4):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    [result] = orthogonalised(torch.tensor(matrix).float()[None]).float()
    np.testing.assert_allclose(result, left * values @ right, atol=0.06)  # perhaps in bf16


def test_a_large_matrix_is_taken_in_blocks():
    matrices = torch.randn(2, 300, 320, generator=torch.Generator().manual_seed(0))
    blocks = [orthogonalised(block) for block in matrices.split(256, dim=1)]
    torch.testing.assert_close(orthogonalised(matrices), torch.cat(blocks, 1), atol=0.02, rtol=0)


@pytest.mark.parametrize('shape', [(1, 7), (8, 5), (8, 3, 3, 3)])
def test_a_step_is_a_share_of_the_weight_whatever_the_scale_of_either(shape):
    torch.manual_seed(0)
    start, gradient = torch.randn(2, *shape)
    weights = [(start * scale).requires_grad_() for scale in (1, 64, 1)]
    weights[0].grad, weights[1].grad = gradient, gradient / 1024
    RelativeMuon(weights, lr=0.1).step()
    moved = start - weights[0].detach()
    assert 0.06 < moved.norm() / start.norm() < 0.12 and (moved * gradient).sum() > 0
    torch.testing.assert_close(weights[1], weights[0] * 64)
    assert torch.equal(weights[2], start)


def test_momentum_outlasts_a_zero_gradient_and_no_gradient_moves_nothing():
    weight = torch.ones(1, 2, requires_grad=True)
    optimizer = RelativeMuon([weight], lr=0.1)
    firsts = []
    for gradient in ([0.0, 0], [1.0, 0], [0.0, 0]):
        weight.grad = torch.tensor([gradient])
        optimizer.step()
        firsts.append(weight[0, 0].item())
    assert 1 == firsts[0] > firsts[1] > firsts[2] and weight[0, 1] == 1


def test_steps_taken_at_once_go_as_far_and_keep_their_turn_after_a_resume():
    weight = torch.ones(1, 2, requires_grad=True)
    weight.grad = torch.tensor([[1.0, 0]])
    RelativeMuon([weight], lr=1e-3).step()
    single, moves, state = 1 - weight[0, 0].item(), [], None
    for _ in range(4):
        optimizer, before = RelativeMuon([weight], lr=1e-3, interval=3), weight[0, 0].item()
        optimizer.load_state_dict(state or optimizer.state_dict())
        optimizer.step()
        moves.append((before - weight[0, 0].item()) / single)
        state = optimizer.state_dict()
    assert moves == pytest.approx([3, 0, 0, 3], abs=0.05)


def test_gains_and_biases_stay_and_a_slowed_weight_stays_slow_after_a_resume():
    weights = [torch.ones(shape, requires_grad=True) for shape in [(2, 2), (2, 2), (2,), ()]]
    for weight in weights:
        weight.grad = torch.ones_like(weight)
    optimizer = RelativeMuon(weights, lr=0)
    optimizer.step()
    optimizer.slow_down(weights[:1], 0.25)
    resumed = RelativeMuon(weights)
    resumed.load_state_dict(optimizer.state_dict())
    resumed.param_groups[0]['lr'] = 0.1
    resumed.step()
    torch.testing.assert_close(4 * (1 - weights[0]), 1 - weights[1], rtol=0.01, atol=0)
    assert (weights[1] < 1).all() and weights[2].tolist() == [1, 1] and weights[3] == 1
