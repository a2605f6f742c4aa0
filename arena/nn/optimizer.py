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
LINEAR, CUBIC, QUINTIC = 3.4445, -4.7750, 2.0315  # Keller Jordan's Newton-Schulz polynomial


def orthogonalise(matrices: list[Tensor], steps: int = 5) -> list[Tensor]:
    """Matrices with their singular values pushed towards 1.

    All must have the same shorter side. The steps run together on their small Gram matrices.
    """
    wide = [matrix.T if matrix.shape[0] > matrix.shape[1] else matrix for matrix in matrices]
    with _in_full_precision(matrices[0].device):
        wide = [x / (x.norm() + 1e-20) for x in wide]
        gram = total = torch.stack([x @ x.T for x in wide])
        for step in range(steps):
            factor = torch.baddbmm(gram, gram, gram, beta=CUBIC, alpha=QUINTIC)
            factor.diagonal(dim1=1, dim2=2).add_(LINEAR)
            total = factor @ total if step else factor
            if step < steps - 1:
                gram = factor @ gram @ factor
        return [t @ x if x.shape == m.shape else (t @ x).T for t, x, m in zip(total, wide, matrices, strict=True)]


def orthogonalise_in_bfloat16(matrices: list[Tensor], steps: int = 5) -> list[Tensor]:
    """The same for matrices of one shape, on a GPU. Steps on the matrices themselves cost more, but bear rounding."""
    x, is_tall = torch.stack(matrices), matrices[0].shape[0] > matrices[0].shape[1]
    x = (x / (x.norm(dim=(1, 2), keepdim=True) + 1e-20)).bfloat16()
    x = x.mT if is_tall else x
    for _ in range(steps):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=CUBIC, alpha=QUINTIC), x, beta=LINEAR)
    return list((x.mT if is_tall else x).float())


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
    which takes two seconds. Its rate may be a tensor, which a CUDA graph can follow.
    """

    def __init__(
        self, parameters: list[nn.Parameter], matrices: list[nn.Parameter], lr: float, momentum: float, decay: float
    ) -> None:
        self.momentum, self.weight_decay = momentum, decay
        self.param_groups: list[dict[str, Any]] = [{"params": parameters, "lr": lr}]
        self.state: dict[Tensor, dict[str, Tensor]] = {}
        # Processes that hold the same gradients may divide the matrices: (this one's rank, their number, their sum).
        self.team: tuple[int, int, Callable[[Tensor], Tensor]] | None = None
        self.matrices = matrices
        for matrix in matrices:
            self.state[matrix] = {"momentum": torch.zeros_like(matrix)}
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
        if used := [matrix for matrix in self.matrices if matrix.grad is not None]:
            self._step_matrices(used, lr)
        rest: list[Any] = [weight for weight in self.others if weight.grad is not None]
        first, second, steps = ([self.state[one][name] for one in rest] for name in ("exp_avg", "exp_avg_sq", "step"))
        adam(rest, [weight.grad for weight in rest], first, second, [], steps, lr=lr, beta1=self.momentum, **ADAM)

    def state_dict(self) -> dict[str, Any]:
        return {"state": {index: self.state[weight] for index, weight in enumerate(self.param_groups[0]["params"])}}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for index, own in self.state_dict()["state"].items():
            for name, tensor in own.items():
                tensor.copy_(saved["state"][index][name])

    def _step_matrices(self, matrices: list[Any], lr: Any) -> None:
        gradients, momenta = [one.grad for one in matrices], [self.state[one]["momentum"] for one in matrices]
        torch._foreach_lerp_(momenta, gradients, 1 - self.momentum)
        ahead = torch._foreach_lerp(gradients, momenta, self.momentum)
        directions = self._directions([one.flatten(1) for one in ahead])
        torch._foreach_mul_(directions, [0.2 * max(one.shape) ** 0.5 for one in directions])
        torch._foreach_mul_(directions, lr)
        torch._foreach_mul_(matrices, 1 - self.weight_decay * lr)
        torch._foreach_sub_(matrices, [step.reshape_as(one) for step, one in zip(directions, matrices, strict=True)])

    def _directions(self, momenta: list[Tensor]) -> list[Tensor]:
        rank, size, add_up = self.team or (0, 1, None)
        method = orthogonalise_in_bfloat16 if momenta[0].is_cuda else orthogonalise
        loads, own = [0] * size, defaultdict(list)  # in the groups that the method takes
        costs = [min(one.shape) ** 2 * (2 * max(one.shape) + 17 * min(one.shape)) for one in momenta]
        for index in sorted(range(len(momenta)), key=lambda index: -costs[index]):
            idlest = loads.index(min(loads))
            loads[idlest] += costs[index]
            if idlest == rank:
                own[momenta[index].shape if momenta[0].is_cuda else min(momenta[index].shape)].append(index)
        found: dict[int, Tensor] = {}
        for indices in own.values():
            found |= dict(zip(indices, method([momenta[index] for index in indices]), strict=True))
        directions = [found[index] if index in found else torch.zeros_like(one) for index, one in enumerate(momenta)]
        if not add_up:
            return directions
        joined = add_up(torch.cat([one.flatten() for one in directions])).split([one.numel() for one in directions])
        return [flat.view(one.shape) for flat, one in zip(joined, momenta, strict=True)]


def make_optimizer(module: nn.Module, kind: str, lr: float, momentum: float = 0.9, weight_decay: float = 0.1) -> Muon:
    """`kind` is muon or adam. Only the matrices that Muon steps decay."""
    hidden = [weight for name, weight in module.named_parameters() if kind == "muon" and "head" not in name]
    matrices = [weight for weight in hidden if weight.dim() > 1 and min(weight.flatten(1).shape) >= 32]
    return Muon([weight for weight in module.parameters() if weight.numel()], matrices, lr, momentum, weight_decay)
