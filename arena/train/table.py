"""Batches of training games, with who controls each seat."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from arena.games import Games
from arena.play.players import Player, Where, find
from arena.train.results import Draw, Results, results_of
from arena.train.rollout import Carried
from arena.train.seating import Seating
from arena_utils import SnapshotPool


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

    @property
    def started(self) -> bool:
        return bool(self._line_up)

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
        if not self.started:
            self._deal(np.arange(self.games.size))
        elif members != self._line_up:
            self._whole &= self.games.done  # games under way no longer count as results
        self._line_up = members

    def turn_of(self, policy: int) -> Where:
        return find(self.games.acting & (self.controller == policy))

    def cut_short(self, policy: int, with_players: bool = False) -> Where:
        """The learner's seats that the last step truncated, and on request those of all that only play."""
        seats = self.controller == policy
        if with_players:
            seats |= self.controller >= self.seating.num_learners
        return find(self.games.truncated & seats)

    def ended(self, policy: int) -> Where:
        """The learner's seats whose episode the last step ended, for good or not."""
        return find((self.games.terminated | self.games.truncated) & (self.controller == policy))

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
        spec, policies = self.games.spec, range(self.seating.num_learners)
        teams, stake = np.array(spec.teams), spec.stake if spec.stakes_vary else None
        results = [results_of(policy, self._draws, teams, controller, returns, lengths, stake) for policy in policies]
        self._finished, self._draws = [], {key: draw for key, (draw, _) in self.live.items()}
        return results

    def _deal(self, games: np.ndarray) -> None:
        keys = np.tile(np.arange(self.seating.num_agents), (len(games), 1))  # [game, agent]
        for pool, agents in self.pools.items():
            offered = np.array(self._offered[pool])
            keys[:, agents] = offered[self.rng.integers(len(offered), size=(len(games), len(agents)))]
        self.controller[games] = np.take_along_axis(keys, self.seating.deal(len(games), self.rng), 1)


class Tables(dict[int, Table]):
    """A table for each member of the first policy, opened when it is first wanted. Its games pause while it rests."""

    def __init__(self, pool: SnapshotPool, open_table: Callable[[], Table]) -> None:
        self._open_table = open_table
        pool.in_use = lambda: {draw.source for table in self.values() for draw, _ in table.live.values()}

    def __missing__(self, index: int) -> Table:
        return self.setdefault(index, self._open_table())

    def forget(self, member: Any) -> None:
        """Drop a member's open decisions, and what it remembers."""
        for table in self.values():
            table.games.memories.forget(member.agent)
            if table.carried:
                table.carried.decisions = [made for made in table.carried.decisions if made.owner is not member]
