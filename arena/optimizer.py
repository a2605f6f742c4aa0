"""Muon for hidden matrices, Adam for everything else.

torch has a Muon of its own, but it works in bfloat16, which most CPUs only emulate.
"""

from typing import Any

import torch
from torch import Tensor, nn


def orthogonalise(matrix: Tensor, steps: int = 5) -> Tensor:
    """The matrix with its singular values pushed towards 1, by Keller Jordan's Newton-Schulz polynomial.

    The steps run on the small Gram matrix, and the wide one is multiplied only once.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T, steps).T
    x = matrix / (matrix.norm() + 1e-20)
    wide = x.shape[1] > 2 * x.shape[0]
    gram, total = x @ x.T, None
    for step in range(steps):
        factor = torch.addmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
        factor.diagonal().add_(3.4445)
        if wide:
            total = factor if total is None else factor @ total
        else:
            x = factor @ x
        if step < steps - 1:
            gram = factor @ gram @ factor if wide else x @ x.T
    return x if total is None else total @ x


class Muon(torch.optim.Adam):
    """Adam, except that `matrices` step along their orthogonalised momentum, at the size of a typical Adam step."""

    def __init__(self, parameters: list[nn.Parameter], matrices: list[nn.Parameter], lr: float) -> None:
        super().__init__(parameters, lr=lr, eps=1e-5, fused=True)
        self.matrices = matrices

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for matrix in self.matrices:
            if matrix.grad is None:
                continue
            state = self.state[matrix]
            if not state:
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(matrix))
            state["momentum"].lerp_(matrix.grad, 0.1)
            direction = orthogonalise(matrix.grad.lerp(state["momentum"], 0.9).flatten(1))
            size = 0.2 * max(direction.shape) ** 0.5 * self.param_groups[0]["lr"]
            matrix.sub_(direction.reshape(matrix.shape), alpha=size)
            matrix.grad = None  # so that Adam passes over it
        super().step()


def make_optimizer(module: nn.Module, kind: str, lr: float) -> torch.optim.Optimizer:
    def is_hidden_matrix(name: str, weight: Tensor) -> bool:
        return weight.dim() > 1 and min(weight.flatten(1).shape) >= 32 and "head" not in name

    matrices = [weight for name, weight in module.named_parameters() if kind == "muon" and is_hidden_matrix(name, weight)]
    return Muon([weight for weight in module.parameters() if weight.numel()], matrices, lr)
