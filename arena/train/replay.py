"""Bounded stores to train from: of searched positions, and of whole games to imitate."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from arena.games import GameSpec
from arena.games.adapters.sources import make_built_in
from arena.games.symmetries import group_of
from arena.nn import Agent
from arena.nn.recurrent import flags_in
from arena.train.rollout import Batch

LESSON_BYTES = 400 * 2**20  # of a store, by default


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


class Lessons(NamedTuple):
    """Decisions, one to a row. Those with the same `tracks` are one seat's in one game, in the order played."""

    obs: np.ndarray
    masks: np.ndarray
    seats: np.ndarray
    actions: np.ndarray
    taught: np.ndarray  # whether the action is a teacher's
    returns: np.ndarray  # NaN where the game's end is not known
    tracks: np.ndarray

    def where(self, rows: np.ndarray) -> "Lessons":
        return Lessons(*(column[rows] for column in self))


class Ring:
    """Columns that keep their newest `capacity` rows."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.added = capacity, 0
        self.columns: list[np.ndarray] = []

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, columns: Any) -> None:
        """An array of new rows for each column. The first call sets their types, unless a subclass has."""
        self.columns = self.columns or [np.zeros((self.capacity, *x.shape[1:]), x.dtype) for x in columns]
        places = np.arange(self.added, self.added + len(columns[0]))[-self.capacity :] % self.capacity
        for column, fresh in zip(self.columns, columns, strict=True):
            column[places] = fresh[-self.capacity :]
        self.added += len(columns[0])


class ReplayBuffer(Ring):
    """Positions, each of which is sampled through a random one of the game's symmetries."""

    def __init__(self, spec: GameSpec, capacity: int, device: str) -> None:
        super().__init__(capacity)
        layout, self.device = spec.layout, device
        own = spec.compiled and spec.symmetric is not False and make_built_in(spec.env_id, spec.env_kwargs).symmetry
        self.symmetry, self._group = own or None, group_of(spec)
        rows = (layout.observation_size,), (layout.choices,), (), (layout.choices,), ()
        dtypes: tuple[Any, ...] = layout.dtype, bool, np.int8, np.float16, np.float32
        self.columns = [np.zeros((capacity, *row), dtype) for row, dtype in zip(rows, dtypes, strict=True)]

    @staticmethod
    def quick_to_save(spec: GameSpec) -> int:
        """The positions that fit in 64 MB, since a buffer is written whole at every save."""
        layout = spec.layout
        return 64 * 2**20 // (layout.observation_size * np.dtype(layout.dtype).itemsize + 3 * layout.choices)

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
        oldest = state["added"] % max(len(state["columns"][0]), 1)
        self.added = 0  # added oldest first, since the capacity may have changed
        self.add([np.roll(column.numpy(), -oldest, 0) for column in state["columns"]])


class LessonStore(Ring):
    """Decisions, which it gives to `agent` as batches. Its last column has each track's length, at its first row."""

    def __init__(self, agent: Agent, capacity: int) -> None:
        super().__init__(capacity)
        self.agent = agent

    @staticmethod
    def usual_capacity(spec: GameSpec) -> int:
        row = spec.layout.observation_size * np.dtype(spec.layout.dtype).itemsize + spec.layout.mask_size + 40
        return min(LESSON_BYTES // row, 2**21)

    def add(self, lessons: Lessons | None) -> None:
        if not (lessons and len(lessons.obs)):
            return
        if len(lessons.obs) > self.capacity and not self.agent.core:  # or a long game's end would never be kept
            lessons = lessons.where(np.random.default_rng(self.added).permutation(len(lessons.obs)) < self.capacity)
        *columns, tracks = lessons.where(lessons.tracks.argsort(kind="stable")[: self.capacity])
        _, firsts, counts = np.unique(tracks, return_index=True, return_counts=True)
        lengths = np.zeros(len(tracks), np.int32)
        lengths[firsts] = counts
        super().add([*columns, lengths])
        self._firsts = np.flatnonzero(self.columns[-1])

    def sample(self, count: int, rng: np.random.Generator) -> Batch:
        """About so many rows. An agent with a memory gets whole tracks."""
        if not self.agent.core:
            return self._batch(rng.integers(len(self), size=count), np.arange(count))
        firsts = rng.choice(self._firsts, count)
        return self._tracks(firsts[: 1 + self.columns[-1][firsts].cumsum().searchsorted(count)])

    def everything(self, rows: int = 2048) -> list[Batch]:
        """In batches of about so many."""
        groups = np.array_split(self._firsts, -(-len(self) // rows)) if self else []
        return [self._tracks(firsts) for firsts in groups if len(firsts)]

    def _tracks(self, firsts: np.ndarray) -> Batch:
        lengths = self.columns[-1][firsts]
        tracks = np.arange(len(firsts)).repeat(lengths)
        steps = np.arange(len(tracks)) - (lengths.cumsum() - lengths)[tracks]
        return self._batch((firsts[tracks] + steps) % self.capacity, tracks)

    def _batch(self, rows: np.ndarray, tracks: np.ndarray) -> Batch:
        agent, arrays = self.agent, [column[rows] for column in self.columns[:-1]]
        batch = Batch(**dict(zip(Lessons._fields, agent.tensors(*arrays, tracks), strict=True)))
        if agent.core:  # a track starts with a blank LSTM, but each row brings its own marks
            floors = 2.0 * batch.tracks[:, None].double()  # so that a running maximum starts afresh in each track
            marks = ((flags_in(agent.layout, batch.obs) + floors).cummax(0).values - floors).float()
            batch.memories = torch.nn.functional.pad(marks, (agent.memory_size - marks.shape[1], 0))
        return batch
