"""The optimiser of the recipe `auto`."""

from collections import defaultdict
from collections.abc import Iterable

import torch
import torch.nn.functional as F
from mmdet.registry import OPTIMIZERS
from torch import Tensor

from mmsfdaca.detectors.precision import trunk_dtype

QUINTIC = (3.4445, -4.775, 2.0315)  # Jordan et al.'s, which lifts small singular values fastest
ITERATIONS = 4
BLOCK_ROWS = 256  # the work for each weight grows with this, and not with the layer's width


@OPTIMIZERS.register_module()
class RelativeMuon(torch.optim.Optimizer):
    """Muon (Jordan et al., 2024), with each tensor's step in proportion to its own norm.

    Muon moves equally in every direction of a layer's momentum, so what is rare in a few images is
    learnt too. `torch.optim.Muon` takes no convolution, and its rate must suit the weights' scale.

    Args:
        lr: About how far a tensor moves in one step, as a share of its norm.
        momentum: The share of the mean gradient that each step keeps.
    """

    def __init__(self, params: Iterable, lr: float = 2e-3, momentum: float = 0.9) -> None:
        super().__init__(params, dict(lr=lr, momentum=momentum))

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            alike = defaultdict(list)
            for weight in (weight for weight in group['params'] if weight.grad is not None):
                alike[weight.shape].append(weight)
            for weights in alike.values():
                self._move(weights, group['lr'], group['momentum'])

    def _move(self, weights: list, lr: float, momentum: float) -> None:
        """Tensors of one shape move together, in a few calls."""
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]['mean'] = torch.zeros_like(weight)
        means = [self.state[weight]['mean'] for weight in weights]
        torch._foreach_lerp_(means, [weight.grad for weight in weights], 1 - momentum)
        matrices = torch.stack(means).reshape(len(means), _rows(means[0]), -1)
        norms = torch.stack(torch._foreach_norm(weights)).view(-1, 1, 1)
        steps = orthogonalised(matrices) * (norms * lr / min(matrices.shape[1:]) ** 0.5)
        torch._foreach_sub_(weights, steps.reshape(-1, *weights[0].shape).unbind())


def _rows(weight: Tensor) -> int:
    return len(weight) if weight.ndim > 1 else 1


def orthogonalised(matrices: Tensor) -> Tensor:
    """Each matrix, or each block of a large one, with its singular values brought near to 1."""
    count, rows, columns = matrices.shape
    if rows > columns:
        return orthogonalised(matrices.mT).mT
    height = min(rows, BLOCK_ROWS)
    blocks = F.pad(matrices, (0, 0, 0, -rows % height)).reshape(-1, height, columns)
    blocks = F.normalize(blocks.flatten(1)).view_as(blocks).to(trunk_dtype('auto', blocks.device))
    linear, cubic, quintic = QUINTIC
    for _ in range(ITERATIONS):
        gram = blocks @ blocks.mT
        blocks = blocks.baddbmm(
            gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), blocks, beta=linear
        )
    return blocks.view(count, -1, columns)[:, :rows]
