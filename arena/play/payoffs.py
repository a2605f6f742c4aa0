"""What a pool's snapshots take from each other, and their Nash mixture.

A whole table would cost more games than training does. So games go to the pairs that could change the mixture, and
an entry with few leans on ratings that are fitted to the rest. In a small OpenSpiel game every entry is exact.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch

from arena import stops
from arena.common.nash import nash_average
from arena.games import Host, game_seeds
from arena.play.decisions import Decisions, small_tree_of
from arena.play.matches import duel_gains, duels, match_opening, rounds_in_a_deal
from arena.play.players import Player
from arena_utils import SnapshotId, listed_snapshots

SHARE = 0.1  # of a run's timesteps
PAIRS_AT_ONCE = 8
ROUNDS, FAST_ROUNDS = 16, 128  # of two games, for each of those
PRIOR_GAMES = 8  # that the ratings' guess at an entry counts for
MOST_WEIGHT = 200  # of one pair in the ratings, in games


class Payoffs:
    """It follows `pool()` whenever it is read. `load` gives a snapshot's player, or None if its file is damaged.

    `timesteps()` says how far the run has come, and so how many games it can afford.
    """

    def __init__(
        self,
        host: Host,
        pool: Callable[[], list[SnapshotId]],
        load: Callable[[SnapshotId], Player | None],
        timesteps: Callable[[], float],
        seed: int = 0,
    ) -> None:
        self._host, self._spec, self._seed = host, host.spec, seed
        self._pool, self._load, self._timesteps = pool, load, timesteps
        self.ids: list[SnapshotId] = []
        self.games = np.zeros((0, 0))  # [row, column]: how many each entry rests on; infinite if it is exact
        self._means, self._weights = np.zeros((0, 0)), np.zeros(0)
        self._effort = 0
        self._allowed: dict[SnapshotId, np.ndarray] = {}

    def table(self) -> tuple[list[SnapshotId], np.ndarray]:
        """The pool's ids, and what each row gains against each column: its return, or else its score less a half."""
        self.update()
        return list(self.ids), _estimates(self.games, self._means)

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
        matches = passes * len(set(self._pool()) - set(self.ids))
        self._follow_the_pool()
        while len(self.ids) > 1 and not stops.wanted():
            if self._decisions:
                pairs = np.argwhere(np.triu(self.games == 0, 1))
            else:
                is_due = matches > 0 or self._effort < SHARE * self._timesteps() or not self.games.any(1).all()
                pairs = self._most_telling()[: PAIRS_AT_ONCE * is_due]
            if not len(pairs):
                break
            self._play(pairs.tolist())
            self._follow_the_pool()
            matches -= len(pairs)

    def state_dict(self) -> dict[str, Any]:
        arrays = {"games": self.games, "means": self._means, "weights": self._weights}
        ids = torch.tensor(self.ids, dtype=torch.int64).reshape(-1, 3)
        return {name: torch.tensor(array) for name, array in arrays.items()} | {"ids": ids, "effort": self._effort}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.ids, self._effort = listed_snapshots(state), state["effort"]
        self.games, self._means, self._weights = (state[name].numpy() for name in ("games", "means", "weights"))

    @cached_property
    def _decisions(self) -> Decisions | None:
        return None if match_opening(self._spec)[1] else small_tree_of(self._spec)

    def _follow_the_pool(self) -> None:
        """Give each new snapshot an empty row, drop those that have gone, and solve again."""
        ids, places = self._pool(), {snapshot: place for place, snapshot in enumerate(self.ids)}
        old = [places.get(snapshot, -1) for snapshot in ids]
        self.games, self._means = (np.pad(table, (0, 1))[old][:, old] for table in (self.games, self._means))
        self.ids, self._allowed = ids, {one: self._allowed[one] for one in self._allowed.keys() & ids}
        self._weights = equilibrium(_estimates(self.games, self._means), np.pad(self._weights, (0, 1))[old] > 0)

    def _most_telling(self) -> np.ndarray:
        """Pairs, by how much they would say about a snapshot that may beat the mixture."""
        from scipy.special import ndtr

        spread = self._spec.return_spread if self._spec.stakes_vary else 0.5
        doubts = (spread * self._weights) ** 2 / (self.games + 1) * (1 - np.eye(len(self.ids)))  # [row, column]
        may_beat = ndtr(_estimates(self.games, self._means) @ self._weights / np.sqrt(doubts.sum(1) + 1e-300))
        worth = doubts * np.where(self.games.any(1), may_beat + 1e-6, 1e6)[:, None]  # a newcomer goes first
        worth = np.triu(worth + worth.T, 1)
        order = np.argsort(-worth, axis=None, kind="stable")[: np.count_nonzero(worth)]
        return np.column_stack(np.unravel_index(order, worth.shape))

    def _play(self, pairs: list[list[int]]) -> None:
        wanted = [index for index in np.unique(pairs).tolist() if self.ids[index] not in self._allowed]
        players = {index: player for index in wanted if (player := self._load(self.ids[index]))}
        if len(players) < len(wanted):  # the pool has now left it out
            return
        if self._decisions:
            self._allowed |= {self.ids[index]: self._decisions.allowed(player) for index, player in players.items()}
            for i, j in pairs:
                score, gain = self._decisions.duel(self._allowed[self.ids[i]], self._allowed[self.ids[j]])
                self._record(i, j, gain if self._spec.stakes_vary else score - 0.5, np.inf)
            return
        spec, deal = self._spec, rounds_in_a_deal(self._spec)
        rounds = range(-(-(FAST_ROUNDS if spec.fast else ROUNDS) // deal) * deal)
        seed = int(game_seeds(1, self._seed, self._effort)[0] >> 33)
        places = [(wanted.index(i), wanted.index(j)) for i, j in pairs]
        scores, played = duels(self._host, [*players.values()], places, rounds, seed)
        if stops.wanted():  # the games that did finish are the short ones
            return
        gains = (
            duel_gains(spec, played.returns.reshape(*scores.shape, -1), rounds) if spec.stakes_vary else scores - 0.5
        )
        self._effort += played.effort
        for (i, j), mean in zip(pairs, gains.mean((0, 2)), strict=True):
            self._record(i, j, mean, 2 * len(rounds))

    def _record(self, i: int, j: int, mean: float, games: float) -> None:
        self._means[i, j] += (mean - self._means[i, j]) / (1 + self.games[i, j] / games)
        self.games[i, j] += games
        self._means[j, i], self.games[j, i] = -self._means[i, j], self.games[i, j]


def stored_mixture(state: dict[str, Any], ids: list[SnapshotId]) -> dict[SnapshotId, float]:
    """The mixture of some of a saved table's snapshots. It is solved again if one that had weight is not among them."""
    places = list(map(listed_snapshots(state).index, ids))
    games, means, whole = (state[name].numpy() for name in ("games", "means", "weights"))
    weights = whole[places]
    if np.delete(whole, places).any():
        weights = equilibrium(_estimates(games, means)[np.ix_(places, places)], weights > 0)
    return {one: weight for one, weight in zip(ids, weights.tolist(), strict=True) if weight}


def _estimates(games: np.ndarray, means: np.ndarray) -> np.ndarray:
    weights, most = games.clip(0, MOST_WEIGHT), np.abs(means).max(initial=0)
    ratings = np.linalg.solve(np.diag(weights.sum(1) + 1e-3) - weights, (weights * means).sum(1))
    guesses = (ratings[:, None] - ratings).clip(-most, most)
    return means + (guesses - means) * PRIOR_GAMES / (games + PRIOR_GAMES)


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
