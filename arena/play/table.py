"""A run's one table of results, and the one scheduler that fills it.

Ratings, outside measures, the heat map, fitness and the Nash mixture each ask for `Matches`, and read the `Table`.
"""

import hashlib
import time
from collections import Counter
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np
import torch

from arena.games import Host
from arena.games.adapters.generators import seeded_globals
from arena.play.decisions import Decisions, small_tree_of
from arena.play.matches import match_opening
from arena.play.players import Player
from arena.play.records import Record, exact_record, meet, self_play_records
from arena_utils import SnapshotId

T = TypeVar("T")
Purpose = Literal["rating", "outside", "history", "fitness", "nash", "sparring", "shipping"]
Pair = tuple[str, str]
Results = tuple[list[Record], int]  # for each pair, and the timesteps that they took
MOST_ROWS = 20_000  # beyond which a long run forgets the matches that steered it, once their players have gone


def name_of(weights: Sequence[Mapping[str, torch.Tensor]]) -> str:
    """A trained player is known by its weights, so a resting member, its snapshot and its copy share their games."""
    digest = hashlib.sha256()
    for own in weights:
        for tensor in own.values():
            digest.update(tensor.cpu().float().numpy().tobytes())
    return digest.hexdigest()[:16]


@dataclass
class Matches:
    """So many rounds of two games for each pair, on the same deals. A player paired with itself takes every seat."""

    purpose: Purpose
    pairs: list[Pair]
    players: Mapping[str, Callable[[], Player]]  # how to make each
    rounds: int
    seed: int
    max_effort: float = np.inf  # in timesteps
    seconds: float = np.inf
    whole: bool = False  # a match that is cut short does not count, since the games that did finish are the short ones


@dataclass
class Table:
    """Ratings read every row. What steers training reads only the rows that it asked for, as the others can depend on
    the machine's speed."""

    rows: dict[tuple[str, str, str], Record] = field(default_factory=dict)  # by purpose, first player and second
    effort: Counter[str] = field(default_factory=Counter)  # timesteps, by purpose
    snapshots: dict[SnapshotId, str] = field(default_factory=dict)  # the names of those in the pool, where known
    game_cost: float = 0  # the timesteps that a game took, in the latest matches for ratings

    def enter(self, matches: Matches, results: Results) -> list[Record]:
        records, effort = results
        self.effort[matches.purpose] += effort
        if matches.purpose == "rating" and effort:
            self.game_cost = effort / max(sum(record.games for record in records), 1)
        for (first, second), record in zip(matches.pairs, records, strict=True):
            if record.games:
                key = matches.purpose, first, second
                self.rows[key] = self.rows[key].pooled(record) if key in self.rows else record
        if len(self.rows) > MOST_ROWS:
            present = {*self.snapshots.values(), *matches.players}
            steering = [one for one in self.rows if one[0] in ("fitness", "nash")]
            for gone in [one for one in steering if not present.issuperset(one[1:])]:
                del self.rows[gone]
        return records

    def record(self, purpose: Purpose, first: str, second: str) -> Record:
        """From the first player's side, whichever of the two was named first in their matches."""
        ours = self.rows.get((purpose, first, second))
        theirs = self.rows.get((purpose, second, first)) if first != second else None
        if not theirs:
            return ours or Record()
        return ours.pooled(theirs.reversed()) if ours else theirs.reversed()

    def state_dict(self) -> dict[str, Any]:
        numbers = [list(vars(record).values())[:-1] for record in self.rows.values()]  # all but `alone`
        records = torch.tensor(numbers, dtype=torch.float64)
        snapshots = {tuple(snapshot): name for snapshot, name in self.snapshots.items()}
        costs = {"effort": dict(self.effort), "game_cost": self.game_cost}
        return {"keys": list(self.rows), "records": records, "snapshots": snapshots, **costs}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rows = {key: Record(*row) for key, row in zip(state["keys"], state["records"].tolist(), strict=True)}
        self.effort, self.game_cost = Counter(state["effort"]), state["game_cost"]
        self.snapshots = {SnapshotId(*snapshot): name for snapshot, name in state["snapshots"].items()}


Asking = Generator[Matches, list[Record], T]  # work that yields the matches that it needs, and is sent their records


class Scheduler:
    """Plays matches, away from training's random streams. In a small OpenSpiel game it works them out instead.

    `loaded` are players that must stay as they were when the run began.
    """

    def __init__(self, host: Host, table: Table, loaded: Mapping[str, Player] | None = None) -> None:
        self.host, self.table, self._loaded = host, table, loaded or {}
        self._allowed: dict[str, np.ndarray] = {}  # what `decisions` made of the latest players

    @cached_property
    def decisions(self) -> Decisions | None:
        return small_tree_of(self.host.spec)

    @property
    def is_exact(self) -> bool:
        return bool(self.decisions) and not match_opening(self.host.spec)[1]

    def play(self, matches: Matches) -> list[Record]:
        """They enter the table too."""
        return self.table.enter(matches, self.results_of(matches))

    def complete(self, work: Asking[T]) -> T:
        try:
            matches = next(work)
            while True:
                matches = work.send(self.play(matches))
        except StopIteration as end:
            return end.value

    def results_of(self, matches: Matches) -> Results:
        names, pairs = list(dict.fromkeys(name for pair in matches.pairs for name in pair)), matches.pairs
        known = {name: self._allowed[name] for name in names if name in self._allowed}
        with seeded_globals(matches.seed):
            if self.decisions and self.is_exact:
                players = {name: self._player(matches, name) for name in names if name not in known}
                if all(map(self.decisions.knows, players.values())):
                    self._allowed = known | {name: self.decisions.allowed(player) for name, player in players.items()}
                    return [exact_record(self.decisions, *map(self._allowed.__getitem__, pair)) for pair in pairs], 0
            everyone = [self._player(matches, name) for name in names]
            if all(first == second for first, second in pairs):
                return self_play_records(self.host, everyone, 2 * matches.rounds, matches.seed, matches.max_effort)
            places = [(names.index(first), names.index(second)) for first, second in pairs]
            limits = {"max_effort": matches.max_effort, "deadline": time.monotonic() + matches.seconds}
            records, effort = meet(self.host, everyone, places, matches.rounds, matches.seed, **limits)
        return [Record() if matches.whole and one.games < 2 * matches.rounds else one for one in records], effort

    def _player(self, matches: Matches, name: str) -> Player:
        return self._loaded.get(name) or matches.players[name]()
