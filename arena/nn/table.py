"""A learner that is a table, for a game whose positions can all be listed."""

import numpy as np
import torch
from torch import Tensor, nn

from arena.games import game_seeds

GAIN = 30  # a weight here serves one position alone, so it bears far larger steps than a network's


class Table(nn.Module):
    """A row of outputs and a value for each position.

    What a network learns in common positions drags along its play in rare ones, where an opponent can then exploit it.
    """

    def __init__(self, obs: Tensor, seats: Tensor, outputs: Tensor) -> None:
        super().__init__()
        keys, firsts = np.unique(keys_of(obs, seats), return_index=True)
        self.keys: Tensor = nn.Buffer(torch.from_numpy(keys), persistent=False)
        self.head = nn.Parameter(outputs[firsts] / GAIN)

    def forward(self, obs: Tensor, seats: Tensor) -> tuple[Tensor, Tensor]:
        keys = torch.from_numpy(keys_of(obs, seats)).to(obs.device)
        rows = GAIN * self.head.index_select(0, torch.searchsorted(self.keys, keys).clamp_max(len(self.keys) - 1))
        return rows[:, :-1], rows[:, -1]


def keys_of(*columns: Tensor) -> np.ndarray:
    """Numbers that are equal for rows that are equal in every column."""
    rows = torch.column_stack([column.float() for column in columns]).cpu().numpy().view(np.uint32)
    return (rows @ game_seeds(rows.shape[1], 0)).view(np.int64)
