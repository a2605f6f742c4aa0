"""What a pool's snapshots take from each other, and their Nash mixture.

A whole table would cost more games than training does. So games go to the pairs that could change the mixture, and
an entry with few leans on ratings that are fitted to the rest. In a small OpenSpiel game every entry is exact.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from arena import stops
from arena.common.nash import nash_average
from arena.common.ratings import Gap, Ratings
from arena.games import GameSpec, game_seeds
from arena.play.players import Player
from arena.play.table import Matches, Scheduler, Table, name_of
from arena_utils import Snapshot, SnapshotId, listed_snapshots

SHARE = 0.1  # of a run's timesteps
PAIRS_AT_ONCE = 8
ROUNDS, FAST_ROUNDS = 16, 128  # of two games, for each of those
PRIOR_GAMES = 8  # that the ratings' guess at an entry counts for
MOST_WEIGHT = 200  # of one pair in the ratings, in games


class Payoffs:
    """It follows `pool()` whenever it is read. `get` gives a snapshot, or None once the pool has left it out.

    `timesteps()` says how far the run has come, and so how many games it can afford.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        pool: Callable[[], list[SnapshotId]],
        get: Callable[[SnapshotId], Snapshot | None],
        make_player: Callable[[SnapshotId], Player],
        timesteps: Callable[[], float],
        seed: int = 0,
    ) -> None:
        self._scheduler, self._results, self._spec, self._seed = scheduler, scheduler.table, scheduler.host.spec, seed
        self._pool, self._get, self._make_player, self._timesteps = pool, get, make_player, timesteps
        self.ids: list[SnapshotId] = []
        self.games = np.zeros((0, 0))  # [row, column]: how many each entry rests on; infinite if it is exact
        self._gains, self._weights = np.zeros((0, 0)), np.zeros(0)

    def table(self) -> tuple[list[SnapshotId], np.ndarray]:
        """The pool's ids, and what each row gains against each column: its return, or else its score less a half."""
        self.update()
        return list(self.ids), self._gains

    def nash(self) -> dict[SnapshotId, float]:
        """The mixture that no snapshot beats by that table, without the snapshots that it leaves out."""
        self.update()
        return self.support

    def sample(self, rng: np.random.Generator) -> SnapshotId:
        self.update()
        return self.ids[rng.choice(len(self.ids), p=self._weights)]

    @property
    def support(self) -> dict[SnapshotId, float]:
        """The mixture as it last was."""
        return {self.ids[index]: float(self._weights[index]) for index in np.flatnonzero(self._weights)}

    def update(self, passes: float = 0) -> None:
        """Take in the pool's changes. `passes` asks for more games: so many matches for each new snapshot."""
        if self._pool() == self.ids:
            return
        owed = passes * len(set(self._pool()) - set(self.ids))
        self._follow_the_pool()
        while len(self.ids) > 1 and not stops.wanted():
            if self._scheduler.is_exact:
                pairs = np.argwhere(np.triu(self.games == 0, 1))
            else:
                can_afford = self._results.effort["nash"] < SHARE * self._timesteps()
                is_due = owed > 0 or can_afford or not self.games.any(1).all()
                pairs = self._most_telling()[: PAIRS_AT_ONCE * is_due]
            if not len(pairs):
                break
            self._play([(self.ids[i], self.ids[j]) for i, j in pairs])
            self._follow_the_pool()
            owed -= len(pairs)

    def state_dict(self) -> dict[str, Any]:
        return {"ids": torch.tensor(self.ids, dtype=torch.int64).reshape(-1, 3), "weights": torch.tensor(self._weights)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.ids, self._weights = listed_snapshots(state), state["weights"].numpy()
        self.games, self._gains = gains_among(self.ids, self._results, self._spec)

    def _follow_the_pool(self) -> None:
        """Name each new snapshot, drop those that have gone, and solve again."""
        names, support = self._results.snapshots, self.support
        for snapshot_id in [one for one in self._pool() if one not in names]:
            if snapshot := self._get(snapshot_id):
                names[snapshot_id] = name_of([snapshot["weights"]])
        self.ids = self._pool()
        self._results.snapshots = {one: names[one] for one in self.ids}
        self.games, self._gains = gains_among(self.ids, self._results, self._spec)
        self._weights = equilibrium(self._gains, np.array([one in support for one in self.ids]))

    def _most_telling(self) -> np.ndarray:
        """Pairs, by how much they would say about a snapshot that may beat the mixture."""
        from scipy.special import ndtr

        spread = self._spec.return_spread if self._spec.stakes_vary else 0.5
        doubts = (spread * self._weights) ** 2 / (self.games + 1) * (1 - np.eye(len(self.ids)))  # [row, column]
        may_beat = ndtr(self._gains @ self._weights / np.sqrt(doubts.sum(1) + 1e-300))
        worth = doubts * np.where(self.games.any(1), may_beat + 1e-6, 1e6)[:, None]  # a newcomer goes first
        worth = np.triu(worth + worth.T, 1)
        order = np.argsort(-worth, axis=None, kind="stable")[: np.count_nonzero(worth)]
        return np.column_stack(np.unravel_index(order, worth.shape))

    def _play(self, pairs: list[tuple[SnapshotId, SnapshotId]]) -> None:
        names, wanted = self._results.snapshots, sorted({one for pair in pairs for one in pair})
        if not all(map(self._get, wanted)):  # the pool has now left it out
            return
        players = {names[one]: partial(self._make_player, one) for one in wanted}
        seed = int(game_seeds(1, self._seed, self._results.effort["nash"])[0] >> 33)
        named = list(dict.fromkeys((names[first], names[second]) for first, second in pairs))
        self._scheduler.play(Matches("nash", named, players, FAST_ROUNDS if self._spec.fast else ROUNDS, seed))


def gains_among(ids: Sequence[SnapshotId], results: Table, spec: GameSpec) -> tuple[np.ndarray, np.ndarray]:
    """[row, column]: the games behind each entry, and the entry."""
    names = [results.snapshots[one] for one in ids]
    places = {name: place for place, name in enumerate(names)}
    games, means = np.zeros((2, len(ids), len(ids)))
    for purpose, first, second in results.rows:
        if purpose == "nash" and first in places and second in places:
            record, i, j = results.record("nash", first, second), places[first], places[second]
            games[i, j] = games[j, i] = np.inf if record.exact else record.games
            means[i, j] = record.gain if spec.stakes_vary else record.score - 0.5
            means[j, i] = -means[i, j]
    gaps = [Gap(i, j, means[i, j], min(games[i, j], MOST_WEIGHT) ** -0.5) for i, j in np.argwhere(np.triu(games))]
    gaps += [Gap(place, None, 0, 1000**0.5) for place in range(len(ids))]  # one with no games is middling
    fitted, most = Ratings(None, gaps=gaps, unit=1), np.abs(means).max(initial=0)
    ratings = np.array([fitted[place] for place in range(len(ids))])
    gains = means + ((ratings[:, None] - ratings).clip(-most, most) - means) * PRIOR_GAMES / (games + PRIOR_GAMES)
    # Snapshots with the same weights are one player, and need no games against each other.
    own = np.array([places[name] for name in names], int)
    twins = (own[:, None] == own) & ~np.eye(len(ids), dtype=bool)
    return np.where(twins, np.inf, games[own][:, own]), gains[own][:, own]


def stored_mixture(state: dict[str, Any], ids: list[SnapshotId]) -> dict[SnapshotId, float]:
    """The mixture of some of a saved run's snapshots. It is solved again if one that had weight is not among them."""
    stored = state["parts"]["payoffs"]
    places, whole = list(map(listed_snapshots(stored).index, ids)), stored["weights"].numpy()
    weights = whole[places]
    if np.delete(whole, places).any():
        (results := Table()).load_state_dict(state["parts"]["judge.results"])
        weights = equilibrium(gains_among(ids, results, GameSpec.from_dict(state["game"]))[1], weights > 0)
    return {one: weight for one, weight in zip(ids, weights.tolist(), strict=True) if weight}


def equilibrium(table: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Of an antisymmetric table. Few rows have weight, so it is solved among `start` and whatever then beats them."""
    chosen, margin = start.copy(), 1e-7 * np.abs(table).max()
    chosen[-1] |= not chosen.any()
    while True:
        weights = np.zeros(len(table))
        weights[chosen] = nash_average(table[chosen][:, chosen])[0]
        gains = np.where(chosen, -np.inf, table @ weights)
        if gains.max() <= margin:
            weights[weights < 1e-9] = 0
            return weights / weights.sum()
        best = np.argsort(-gains)[:PAIRS_AT_ONCE]
        chosen[best[gains[best] > margin]] = True
