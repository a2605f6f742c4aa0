"""Muon for hidden matrices, Adam for everything else.

torch has a Muon of its own, but it works in bfloat16, which most CPUs only emulate.
"""

from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM, WEIGHT_DECAY = 0.9, 0.1


def orthogonalise(matrices: list[Tensor], steps: int = 5) -> list[Tensor]:
    """Matrices with their singular values pushed towards 1, by Keller Jordan's Newton-Schulz polynomial.

    All must have the same shorter side. The steps run together on their small Gram matrices.
    """
    wide = [matrix.T if matrix.shape[0] > matrix.shape[1] else matrix for matrix in matrices]
    wide = [x / (x.norm() + 1e-20) for x in wide]
    gram = total = torch.stack([x @ x.T for x in wide])
    for step in range(steps):
        factor = torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
        factor.diagonal(dim1=1, dim2=2).add_(3.4445)
        total = factor @ total if step else factor
        if step < steps - 1:
            gram = factor @ gram @ factor
    return [t @ x if x.shape == m.shape else (t @ x).T for t, x, m in zip(total, wide, matrices, strict=True)]


class Muon(torch.optim.Adam):
    """Adam, except that `matrices` step along their orthogonalised momentum, at the size of a typical Adam step."""

    def __init__(self, parameters: list[nn.Parameter], matrices: list[nn.Parameter], lr: float) -> None:
        super().__init__(parameters, lr=lr, eps=1e-5, fused=True)
        self.by_side: dict[int, list[nn.Parameter]] = {}
        for matrix in matrices:
            self.by_side.setdefault(min(matrix.flatten(1).shape), []).append(matrix)

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        lr = self.param_groups[0]["lr"]
        for group in self.by_side.values():
            used = [matrix for matrix in group if matrix.grad is not None]
            directions = orthogonalise([self._look_ahead(matrix) for matrix in used]) if used else []
            for matrix, direction in zip(used, directions, strict=True):
                matrix.mul_(1 - WEIGHT_DECAY * lr)
                matrix.sub_(direction.reshape(matrix.shape), alpha=0.2 * max(direction.shape) ** 0.5 * lr)
                matrix.grad = None  # so that Adam passes over it
        super().step()

    def _look_ahead(self, matrix: Any) -> Tensor:
        state = self.state[matrix]
        if not state:
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(matrix))
        return matrix.grad.lerp(state["momentum"].lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM).flatten(1)


def make_optimizer(module: nn.Module, kind: str, lr: float) -> torch.optim.Optimizer:
    def is_hidden_matrix(name: str, weight: Tensor) -> bool:
        return weight.dim() > 1 and min(weight.flatten(1).shape) >= 32 and "head" not in name

    matrices = [
        weight for name, weight in module.named_parameters() if kind == "muon" and is_hidden_matrix(name, weight)
    ]
    return Muon([weight for weight in module.parameters() if weight.numel()], matrices, lr)
