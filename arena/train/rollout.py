"""Trajectories as named columns. The scripts fill them and do the arithmetic."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from arena.errors import UserError
from arena.games import Games, Where


class Batch:
    """Decisions to learn from, one to a row. Every column is an attribute.

    In a batch from a rollout, rows with the same `tracks` are one seat's decisions in one episode, in order.
    """

    def __init__(self, **columns: Tensor) -> None:
        vars(self).update(columns)

    def __getattr__(self, name: str) -> Tensor:
        raise AttributeError(f"no column {name!r} was recorded; there are {', '.join(vars(self))}")

    if TYPE_CHECKING:

        def __setattr__(self, name: str, column: Tensor) -> None: ...

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: Tensor) -> "Batch":
        return Batch(**{name: column.index_select(0, rows) for name, column in vars(self).items()})

    def shuffled_tracks(self) -> Tensor:
        """A random order of the rows in which each track's stay together, and in their order."""
        tracks, numbers = self.tracks.unique(return_inverse=True)
        return torch.randperm(len(tracks), device=tracks.device)[numbers].argsort(stable=True)

    def minibatches(self, count: int) -> Iterator["Batch"]:
        """The rows in a random order, in so many parts. Where there is a memory, a track's rows stay in order."""
        if "memories" in vars(self):
            order = self.shuffled_tracks()
        else:
            order = torch.randperm(len(self), device=self.obs.device)
        return (self[rows] for rows in order.tensor_split(count))

    def sequences(self, length: int) -> "Batch":
        """The tracks cut into pieces, as columns of [sequence, time]. The new column `valid` is False in padding."""
        tracks, order = self.tracks.sort(stable=True)
        time = (torch.arange(len(self), device=order.device) - torch.searchsorted(tracks, tracks)) % length
        rows = order.new_full((int((time == 0).sum()), length), -1)
        rows[(time == 0).cumsum(0) - 1, time] = order
        return Batch(**{name: column[rows] for name, column in vars(self).items()}, valid=rows >= 0)

    @staticmethod
    def join(batches: list["Batch"]) -> "Batch":
        batches = [batch for batch in batches if len(batch)] or batches[-1:]
        if len(batches) == 1:
            return batches[0]
        columns = {name: [getattr(batch, name) for batch in batches] for name in vars(batches[-1])}
        if "tracks" in columns:  # each batch numbers its own
            ranked = [tracks.unique(return_inverse=True)[1] for tracks in columns["tracks"]]
            columns["tracks"] = [tracks * len(batches) + index for index, tracks in enumerate(ranked)]
        return Batch(**{name: torch.cat(parts) for name, parts in columns.items()})


@dataclass
class _Recorded:
    owner: Any  # the member that made them
    index: np.ndarray  # [3, row]: step, game and seat
    columns: dict[str, Tensor]


@dataclass
class Carried:
    """Decisions that were still open when a rollout ended."""

    decisions: list[_Recorded]
    values: np.ndarray  # [game, seat]
    rewards: np.ndarray  # [game, seat]: collected since the decision


class Rollout:
    """Arrays of [step, game, seat]. Step 0 holds the decisions carried over from the rollout before."""

    def __init__(self, num_steps: int, games: Games, carried: Carried | None) -> None:
        shape = (1 + num_steps, *games.acting.shape)
        self.decided = np.zeros(shape, bool)  # a learner made a decision
        self.values = np.zeros(shape, np.float32)  # its value
        self.rewards = np.zeros(shape, np.float32)  # paid by the step, whoever moved
        self.ended = np.zeros(shape, bool)  # the step ended the seat's episode
        self.end_values = np.zeros(shape, np.float32)  # what was still to come: 0 unless it was cut short
        self.games = games
        self._decisions = list(carried.decisions) if carried else []
        self._names: dict[int, set[str]] = {}  # of each owner's columns
        if carried:
            self.values[0], self.rewards[0] = carried.values, carried.rewards
            for decisions in carried.decisions:
                self.decided[tuple(decisions.index)] = True

    def record(self, step: int, where: Where, owner: Any, **columns: Any) -> None:
        """Store a member's decisions. A column is a tensor, an array or one number for all; one must be `values`."""
        values = columns["values"]
        stored = {name: _column(x, len(values), values.device) for name, x in columns.items()}
        if odd := stored.keys() ^ self._names.setdefault(id(owner), set(stored)):
            raise UserError(f"Only some calls of `rollout.record` give the column {min(odd)!r}. Give it in each.")
        self.decided[step][where], self.values[step][where] = True, stored["values"].cpu().numpy()
        self._decisions.append(_Recorded(owner, np.array([np.full(len(where[0]), step), *where]), stored))

    def amend(self, where: Where, **named: Any) -> None:
        """Write what has since become known into these seats' latest decisions, where this episode has one."""
        source = np.full(self.decided.shape[1:], -1)  # [game, seat]: its row in the new columns
        source[where] = np.arange(len(where[0]))
        for decisions in reversed(self._decisions):
            steps, games, seats = decisions.index
            rows = np.flatnonzero((source[games, seats] >= 0) & ~self.ended[steps[0] :, games, seats].any(0))
            for name, known in named.items():
                column = decisions.columns[name]
                column[rows] = torch.as_tensor(known).to(column)[source[games[rows], seats[rows]]]
            source[games, seats] = -1
            if source.max() < 0:
                return

    def made_by(self, policy: int) -> np.ndarray:
        """Which decisions the members of one learning policy made."""
        made = np.zeros_like(self.decided)
        for decisions in self._decisions:
            made[tuple(decisions.index)] = decisions.owner.policy == policy
        return made

    def hand_out(self, advantages: np.ndarray, closed: np.ndarray, **targets: np.ndarray) -> Carried:
        """Append each closed decision to its maker's `experience`, and return the open ones.

        Each target is an array of [step, game, seat], and becomes a column. By default there is one, `returns`.
        """
        targets = {"advantages": advantages, "returns": advantages + self.values} | targets
        episodes, places = np.cumsum(self.ended, 0) - self.ended, self.ended[0].size
        tracks = episodes * places + np.arange(places).reshape(self.ended[0].shape)
        later = np.cumsum(self.rewards[::-1], 0)[::-1]  # rewards from each step to the end
        carried = Carried([], np.zeros_like(self.values[0]), np.zeros_like(self.values[0]))
        for owner in {id(decisions.owner): decisions.owner for decisions in self._decisions}.values():
            own = [decisions for decisions in self._decisions if decisions.owner is owner]
            index = np.concatenate([decisions.index for decisions in own], 1)
            at, device = tuple(index), own[0].columns["values"].device
            columns = {name: torch.cat([decisions.columns[name] for decisions in own]) for name in own[0].columns}
            added = {name: torch.as_tensor(x[at], dtype=torch.float32, device=device) for name, x in targets.items()}
            batch = Batch(**columns | added, tracks=torch.as_tensor(tracks[at], device=device))
            owner.experience.append(batch[torch.as_tensor(np.flatnonzero(closed[at]), device=device)])

            if len(waiting := np.flatnonzero(~closed[at])):
                index, rows = index[:, waiting], torch.as_tensor(waiting, device=device)
                carried.values[index[1], index[2]] = self.values[tuple(index)]
                carried.rewards[index[1], index[2]] = later[tuple(index)]
                index[0] = 0
                kept = {name: column.index_select(0, rows) for name, column in columns.items()}
                carried.decisions.append(_Recorded(owner, index, kept))
        return carried


def _column(given: Any, rows: int, device: torch.device) -> Tensor:
    if isinstance(given, Tensor):
        return given
    return torch.full((rows,), given, device=device) if np.isscalar(given) else torch.tensor(given, device=device)  # type: ignore[arg-type]
