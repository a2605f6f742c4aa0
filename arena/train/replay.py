"""A bounded store of positions, from which training samples through the game's symmetries."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from arena.games import GameSpec
from arena.games.adapters.sources import make_built_in
from arena.games.symmetries import group_of


class Examples(NamedTuple):
    """Positions and their targets, one to a row: arrays when stored, tensors when sampled."""

    obs: Any
    masks: Any
    seats: Any  # the mover
    policies: Any  # a distribution over actions
    values: Any  # for the mover

    @staticmethod
    def join(parts: Sequence["Examples"]) -> "Examples":
        return Examples(*(np.concatenate(column) for column in zip(*parts, strict=True)))


class ReplayBuffer:
    """Keeps the newest `capacity` positions."""

    def __init__(self, spec: GameSpec, capacity: int, device: str) -> None:
        layout, self.capacity, self.device, self.added = spec.layout, capacity, device, 0
        own = spec.compiled and spec.symmetric is not False and make_built_in(spec.env_id, spec.env_kwargs).symmetry
        self.symmetry, self._group = own or None, group_of(spec)
        rows = (layout.observation_size,), (layout.choices,), (), (layout.choices,), ()
        dtypes = layout.dtype, bool, np.int8, np.float16, np.float32
        self.columns = [np.zeros((capacity, *row), dtype) for row, dtype in zip(rows, dtypes, strict=True)]

    @staticmethod
    def quick_to_save(spec: GameSpec) -> int:
        """The positions that fit in 64 MB, since a buffer is written whole at every save."""
        layout = spec.layout
        return 64 * 2**20 // (layout.observation_size * np.dtype(layout.dtype).itemsize + 3 * layout.choices)

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, examples: Examples) -> None:
        places = np.arange(self.added, self.added + len(examples.obs))[-self.capacity :] % self.capacity
        for column, fresh in zip(self.columns, examples, strict=True):
            column[places] = fresh[-self.capacity :]
        self.added += len(examples.obs)

    def sample(self, count: int, rng: np.random.Generator, newest: int | None = None) -> Examples:
        """Uniformly from the whole buffer, or from its `newest` positions."""
        rows = (self.added - 1 - rng.integers(min(len(self), newest or len(self)), size=count)) % self.capacity
        obs, masks, seats, policies, values = (column[rows] for column in self.columns)
        if self.symmetry:
            obs, (masks, policies) = self.symmetry(obs, [masks, policies], rng)
        elif self._group:
            chosen = rng.integers(len(self._group.cells), size=count)
            obs = np.take_along_axis(obs, self._group.cells[chosen], 1)
            masks, policies = (np.take_along_axis(rows, self._group.actions[chosen], 1) for rows in (masks, policies))
        arrays = obs, masks, seats.astype(np.int64), policies.astype(np.float32), values
        return Examples(*(torch.as_tensor(array, device=self.device) for array in arrays))

    def state_dict(self) -> dict[str, Any]:
        return {"added": self.added, "columns": [torch.from_numpy(column[: len(self)]) for column in self.columns]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        saved: list[Tensor] = state["columns"]
        oldest = state["added"] % max(len(saved[0]), 1)
        self.added = 0  # added oldest first, since the capacity may have changed
        self.add(Examples(*(np.roll(column.numpy(), -oldest, 0) for column in saved)))
