"""The optimiser of the recipe `auto`."""

from collections import defaultdict
from collections.abc import Iterable

import torch
import torch.nn.functional as F
from mmdet.registry import OPTIMIZERS
from mmengine.dist import get_world_size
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
    Gains and biases stay as they are: Muon's steps ignore the gradient's size, so they would drift.

    Args:
        lr: About how far a tensor moves in one step, as a share of its norm.
        momentum: The share of the mean gradient that each step keeps.
        interval: It makes this many steps' move at once, as orthogonalising costs as much as a
            backward pass, and the mean gradient turns only slowly.
    """

    def __init__(
        self, params: Iterable, lr: float = 2e-3, momentum: float = 0.9, interval: int = 1
    ) -> None:
        ranks = get_world_size()  # each brings a batch, so a step counts as that many
        super().__init__(params, dict(lr=lr, momentum=momentum**ranks))
        self.interval = max(1, interval // ranks)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights = [w for w in group['params'] if w.grad is not None and w.ndim > 1]
            for weight in weights:
                if not self.state[weight]:
                    self.state[weight].update(mean=torch.zeros_like(weight), share=1.0)
                self.state[weight]['mean'].lerp_(weight.grad, 1 - group['momentum'])
            if group.setdefault('steps', 0) % self.interval == 0:
                self.move(weights, group['lr'] * self.interval)
            group['steps'] += 1

    @torch.no_grad()
    def move(self, weights: Iterable[Tensor], lr: float) -> None:
        """Step against the mean gradient. Tensors of one shape move together, in a few calls."""
        batches = defaultdict(list)
        for weight in weights:
            if share := self.state[weight]['share']:
                batches[weight.shape, share].append(weight)
        for (shape, share), alike in batches.items():
            matrices = torch.stack([self.state[weight]['mean'] for weight in alike]).flatten(2)
            norms = torch.stack(torch._foreach_norm(alike)).view(-1, 1, 1)
            steps = orthogonalised(matrices) * (norms * lr * share / min(matrices.shape[1:]) ** 0.5)
            torch._foreach_sub_(alike, steps.reshape(-1, *shape).unbind())

    def slow_down(self, weights: Iterable[Tensor], share: float) -> None:
        """From now on, and after a resume, these weights move at this share of the rate."""
        for weight in weights:
            self.state[weight]['share'] = share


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
