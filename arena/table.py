"""One member's batch of games, with who controls each seat and how finished games came out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from arena_envs.batch import Games
from arena_utils import SnapshotId

from .matches import outcome
from .players import Player, Where, find
from .rollout import Carried
from .seating import Seating


@dataclass(frozen=True)
class Draw:
    """What a player loads, and by which branch of the rule: recent, historical or fixed."""

    kind: str
    source: SnapshotId | str


@dataclass
class Results:
    """Whole games, as one learner saw them."""

    returns: np.ndarray
    lengths: np.ndarray
    scores: dict[Draw, np.ndarray]  # against each opponent; a draw is half


class Table:
    """`controller[game, seat]` is a learning policy's number, or the key of a player in `live`."""

    def __init__(self, games: Games, seating: Seating, rng: np.random.Generator, max_live: int) -> None:
        self.games, self.seating, self.rng, self.max_live = games, seating, rng, max_live
        self.controller = np.full((games.size, games.spec.num_seats), -1)
        self.live: dict[int, tuple[Draw, Player]] = {}
        self.carried: Carried | None = None
        self.pools = seating.pools()
        self._offered: dict[tuple[int, ...], list[int]] = {}
        self._draws: dict[int, Draw] = {}  # outlives `live` until the results are taken
        self._next_key = seating.num_learners
        self._line_up: list[int] = []
        self._whole = np.ones(games.size, bool)
        self._finished: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def room(self) -> int:
        """How many more draws each pool of players may have live."""
        seated = set(np.unique(self.controller).tolist()) | {keys[-1] for keys in self._offered.values()}
        self.live = {key: entry for key, entry in self.live.items() if key in seated}
        self._offered = {pool: keys[-1:] for pool, keys in self._offered.items()}  # the others' games can drain
        return max(self.max_live - len(self.live) // max(len(self.pools), 1), 0)

    def offer(self, pool: tuple[int, ...], players: list[tuple[Draw, Player]]) -> None:
        """New games take their players from these draws. Games under way keep theirs."""
        keys = []
        for draw, player in players:
            key = next((key for key, entry in self.live.items() if entry[0] == draw), self._next_key)
            if key == self._next_key:
                self.live[key], self._draws[key] = (draw, player), draw
                self._next_key += 1
            keys.append(key)
        self._offered[pool] = keys or self._offered[pool]

    def seat_learners(self, members: list[int]) -> None:
        """Note which member plays for each learning policy, and deal the first games."""
        if not self._line_up:
            self._deal(np.arange(self.games.size))
        elif members != self._line_up:
            self._whole &= self.games.done  # games under way no longer count as results
        self._line_up = members

    def turn_of(self, policy: int) -> Where:
        return find(self.games.acting & (self.controller == policy))

    def cut_short(self, policy: int) -> Where:
        """The learner's seats that the last step truncated."""
        return find(self.games.truncated & (self.controller == policy))

    def players_to_move(self) -> Iterator[tuple[Player, Where]]:
        for key, (_, player) in self.live.items():
            if len((where := self.turn_of(key))[0]):
                yield player, where

    def deal_finished_games(self) -> None:
        """Record the games that the last step ended, and deal seats for those that replace them."""
        (done,) = self.games.done.nonzero()
        if len(done):
            whole = done[self._whole[done]]
            self._finished.append((self.controller[whole], self.games.returns[whole], self.games.lengths[whole]))
            self._whole[done] = True
            self._deal(done)

    def take_results(self) -> list[Results]:
        """For each learner, the games finished since the last call."""
        if not self._finished:
            return []
        controller, returns, lengths = (np.concatenate(column) for column in zip(*self._finished, strict=True))
        teams = np.array(self.games.spec.teams)
        results = []
        for policy in range(self.seating.num_learners):
            own = controller == policy
            earned = (returns * own).sum(1) / own.sum(1)
            rivals = teams != teams[own.argmax(1), None]
            scores: dict[Draw, Any] = {}
            for key, draw in self._draws.items():
                theirs = rivals & (controller == key)
                if len(met := np.flatnonzero(theirs.any(1))):
                    fresh = outcome(earned[met], (returns * theirs)[met].sum(1) / theirs[met].sum(1))
                    scores[draw] = np.append(scores.get(draw, []), fresh)
            results.append(Results(earned, lengths, scores))
        self._finished, self._draws = [], {key: draw for key, (draw, _) in self.live.items()}
        return results

    def _deal(self, games: np.ndarray) -> None:
        keys = np.tile(np.arange(self.seating.num_agents), (len(games), 1))  # [game, agent]
        for pool, agents in self.pools.items():
            offered = np.array(self._offered[pool])
            keys[:, agents] = offered[self.rng.integers(len(offered), size=(len(games), len(agents)))]
        self.controller[games] = np.take_along_axis(keys, self.seating.deal(len(games), self.rng), 1)
