"""Muon for hidden matrices, Adam for everything else.

torch has a Muon of its own, but it works in bfloat16, which most CPUs only emulate.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from arena import stops

ADAM: dict[str, Any] = dict(beta2=0.999, eps=1e-5, weight_decay=0, amsgrad=False, maximize=False, fused=True)


def orthogonalise(matrices: list[Tensor], steps: int = 5) -> list[Tensor]:
    """Matrices with their singular values pushed towards 1, by Keller Jordan's Newton-Schulz polynomial.

    All must have the same shorter side. The steps run together on their small Gram matrices.
    """
    wide = [matrix.T if matrix.shape[0] > matrix.shape[1] else matrix for matrix in matrices]
    with _in_full_precision(matrices[0].device):
        wide = [x / (x.norm() + 1e-20) for x in wide]
        gram = total = torch.stack([x @ x.T for x in wide])
        for step in range(steps):
            factor = torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
            factor.diagonal(dim1=1, dim2=2).add_(3.4445)
            total = factor @ total if step else factor
            if step < steps - 1:
                gram = factor @ gram @ factor
        return [t @ x if x.shape == m.shape else (t @ x).T for t, x, m in zip(total, wide, matrices, strict=True)]


@contextmanager
def _in_full_precision(device: torch.device) -> Iterator[None]:
    """A Gram matrix squares the rounding error. In TF32 or bfloat16 it gains negative eigenvalues, which blow up."""
    backends: Any = torch.backends
    matmul = backends.cuda.matmul if device.type == "cuda" else backends.mkldnn.matmul
    with ExitStack() as restore:
        restore.callback(setattr, matmul, "fp32_precision", matmul.fp32_precision)
        matmul.fp32_precision = "ieee"
        if torch.amp.is_autocast_available(device.type):
            restore.enter_context(torch.autocast(device.type, enabled=False))
        yield


class Muon:
    """Hidden matrices step along their orthogonalised momentum, at the size of a typical Adam step; the rest by Adam.

    It has the methods of a `torch.optim.Optimizer` without being one, because making one imports torch's compiler,
    which takes two seconds.
    """

    def __init__(
        self, parameters: list[nn.Parameter], matrices: list[nn.Parameter], lr: float, momentum: float, decay: float
    ) -> None:
        self.momentum, self.weight_decay = momentum, decay
        self.param_groups: list[dict[str, Any]] = [{"params": parameters, "lr": lr}]
        self.state: dict[Tensor, dict[str, Tensor]] = {}
        # Processes that hold the same gradients may divide the matrices: (this one's rank, their number, their sum).
        self.team: tuple[int, int, Callable[[Tensor], Tensor]] | None = None
        self.by_side: dict[int, list[nn.Parameter]] = {}
        for matrix in matrices:
            self.state[matrix] = {"momentum": torch.zeros_like(matrix)}
            self.by_side.setdefault(min(matrix.flatten(1).shape), []).append(matrix)
        self.others = [weight for weight in parameters if weight not in self.state]
        for weight in self.others:
            moments = {"exp_avg": torch.zeros_like(weight), "exp_avg_sq": torch.zeros_like(weight)}
            self.state[weight] = {"step": weight.new_zeros(()), **moments}

    def zero_grad(self) -> None:
        for weight in self.state:
            weight.grad = None

    @torch.no_grad()
    def step(self) -> None:
        stops.check()  # between steps, the weights are whole
        lr = self.param_groups[0]["lr"]
        used = [matrix for group in self.by_side.values() for matrix in group if matrix.grad is not None]
        for matrix, direction in zip(used, self._directions([self._look_ahead(one) for one in used]), strict=True):
            matrix.mul_(1 - self.weight_decay * lr)
            matrix.sub_(direction.reshape(matrix.shape), alpha=0.2 * max(direction.shape) ** 0.5 * lr)
        rest: list[Any] = [weight for weight in self.others if weight.grad is not None]
        first, second, steps = ([self.state[one][name] for one in rest] for name in ("exp_avg", "exp_avg_sq", "step"))
        adam(rest, [weight.grad for weight in rest], first, second, [], steps, lr=lr, beta1=self.momentum, **ADAM)

    def state_dict(self) -> dict[str, Any]:
        return {"state": {index: self.state[weight] for index, weight in enumerate(self.param_groups[0]["params"])}}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for index, own in self.state_dict()["state"].items():
            for name, tensor in own.items():
                tensor.copy_(saved["state"][index][name])

    def _directions(self, momenta: list[Tensor]) -> list[Tensor]:
        rank, size, add_up = self.team or (0, 1, None)
        loads, own = [0] * size, defaultdict(list)  # by the shorter side
        costs = [min(one.shape) ** 2 * (2 * max(one.shape) + 17 * min(one.shape)) for one in momenta]
        for index in sorted(range(len(momenta)), key=lambda index: -costs[index]):
            idlest = loads.index(min(loads))
            loads[idlest] += costs[index]
            if idlest == rank:
                own[min(momenta[index].shape)].append(index)
        found: dict[int, Tensor] = {}
        for indices in own.values():
            found |= dict(zip(indices, orthogonalise([momenta[index] for index in indices]), strict=True))
        directions = [found[index] if index in found else torch.zeros_like(one) for index, one in enumerate(momenta)]
        if not (add_up and directions):
            return directions
        joined = add_up(torch.cat([one.flatten() for one in directions])).split([one.numel() for one in directions])
        return [flat.view(one.shape) for flat, one in zip(joined, momenta, strict=True)]

    def _look_ahead(self, matrix: Any) -> Tensor:
        momentum = self.state[matrix]["momentum"].lerp_(matrix.grad, 1 - self.momentum)
        return matrix.grad.lerp(momentum, self.momentum).flatten(1)


def make_optimizer(module: nn.Module, kind: str, lr: float, momentum: float = 0.9, weight_decay: float = 0.1) -> Muon:
    """`kind` is muon or adam. Only the matrices that Muon steps decay."""
    hidden = [weight for name, weight in module.named_parameters() if kind == "muon" and "head" not in name]
    matrices = [weight for weight in hidden if weight.dim() > 1 and min(weight.flatten(1).shape) >= 32]
    return Muon([weight for weight in module.parameters() if weight.numel()], matrices, lr, momentum, weight_decay)
