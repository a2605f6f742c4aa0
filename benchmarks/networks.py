"""A network that matches a peer's, for timing like with like."""

from typing import Any

from torch import Tensor, nn


class TwoTanhNetworks(nn.Module):
    """Stable-Baselines3's default: separate 64×2 networks for the policy and the value."""

    def __init__(self, grid_shape: Any, vector_size: int, num_outputs: int) -> None:
        super().__init__()
        self.policy, self.value = (
            nn.Sequential(nn.Linear(vector_size, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, size))
            for size in (num_outputs, 1)
        )

    def forward(self, grid: Any, vector: Tensor) -> tuple[Tensor, Tensor]:
        return self.policy(vector), self.value(vector)[:, 0]
