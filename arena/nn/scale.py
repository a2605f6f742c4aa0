"""Running means and spreads, by which observations and values are standardised."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

Moments = Callable[[Tensor], tuple[Tensor, Tensor, Tensor]]


def moments(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The count, mean and variance of `rows` along the first axis."""
    variance, mean = torch.var_mean(rows if len(rows) else rows.new_zeros(1, *rows.shape[1:]), 0, correction=0)
    return rows.new_full((), len(rows)), mean, variance


class Scale(nn.Module):
    """A running mean and standard deviation. `fade` is the least weight that a new batch gets."""

    def __init__(self, shape: tuple[int, ...], std: float, fade: float = 0.0) -> None:
        super().__init__()
        self.fade = fade
        self.count: Tensor = nn.Buffer(torch.zeros(()))
        self.mean: Tensor = nn.Buffer(torch.zeros(shape))
        self.std: Tensor = nn.Buffer(torch.full(shape, std))

    def update(self, count: Tensor, mean: Tensor, variance: Tensor) -> None:
        self.count += count
        weight = (count / self.count.clamp_min(1)).clamp_min(self.fade * count.sign())
        shift = mean - self.mean
        self.std.copy_(((1 - weight) * (self.std**2 + weight * shift**2) + weight * variance).sqrt())
        self.mean += weight * shift

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean).div_(self.std.clamp_min(1e-8)).clamp_(-10, 10)
