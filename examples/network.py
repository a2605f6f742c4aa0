"""A network of your own, for boards.

python ppo_selfplay.py --network examples/network.py:Convolutional
"""

import torch
from torch import Tensor, nn


class Convolutional(nn.Module):
    def __init__(self, grid_shape: tuple[int, int, int], vector_size: int, num_outputs: int) -> None:
        super().__init__()
        height, width, channels = grid_shape
        self.board = nn.Sequential(
            nn.Conv2d(channels, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 16, 3, padding=1), nn.ReLU(), nn.Flatten()
        )
        self.hidden = nn.Sequential(nn.Linear(16 * height * width + vector_size, 128), nn.ReLU())
        self.policy_head, self.value_head = nn.Linear(128, num_outputs), nn.Linear(128, 1)

    def forward(self, grid: Tensor, vector: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.hidden(torch.cat([self.board(grid.permute(0, 3, 1, 2)), vector], 1))
        return self.policy_head(hidden), self.value_head(hidden)[:, 0]

    def penalty(self) -> Tensor:
        """A loss term to add in the script's `ppo_loss`: it keeps the policy's last layer small."""
        return self.policy_head.weight.square().sum()
