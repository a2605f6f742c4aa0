"""Everyone against everyone, in the time that there is."""

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from arena import stops
from arena.common.statistics import mean_interval
from arena.errors import RunError
from arena.games import Host
from arena.nn import Agent
from arena.play import Player, duels
from arena.play.decisions import Decisions
from arena.play.loading import anchored_player
from arena.play.matches import Played, sides_of
from arena.play.mixtures import Trained
from arena.play.players import is_slow
from arena.play.records import Record, exact_records, records_of

RANKING_SECONDS, DRAWING_SECONDS = 5, 1


@dataclass
class Entry:
    name: str
    source: str  # what to type for it
    player: Player
    trained: Trained | None = None
    line: str = ""  # the history that it is part of
    timesteps: int = 0
    run_timesteps: int | None = None  # how far its run had come, by which a later reader can tell that this is stale
    run: Path | None = None  # that run, in full

    @property
    def agents(self) -> list[Agent]:
        return self.trained.agents if self.trained else []

    @property
    def place(self) -> str:
        """What to type for it from any folder."""
        return anchored_player(self.source)


@dataclass
class Tournament:
    entries: Sequence[Entry]
    records: dict[tuple[int, int], Record]  # of each player against each that it met
    rounds: int
    seated: np.ndarray  # [game, seat], finished games only
    returns: np.ndarray  # [game, seat]
    decisions: Decisions | None
    is_whole: bool  # every pair has played all its games


def hold(
    host: Host,
    entries: Sequence[Entry],
    games: int,
    seed: int,
    deadline: float,
    say: Callable[[str], None],
    decisions: Decisions | None = None,
) -> Tournament:
    """Play `games` for each pair, or as many as the deadline allows. A first few rounds time the rest.

    Pairs and players that finish no game are left out.
    """
    spec, players = host.spec, [entry.player for entry in entries]
    choose = itertools.combinations if spec.competitive else itertools.combinations_with_replacement
    pairs = [(i, j) for i, j in choose(range(len(players)), 2) if spec.num_seats > 1 or i == j]
    cycle = int(sides_of(spec).max()) + 1  # rounds until each team has been the lone one
    cycle = cycle if cycle > 2 else 1
    total = -(-games // (2 * cycle)) * cycle
    # A round's cost can be told only from a batch that is about as full as the later ones.
    telling = max(total // 8, 1) if spec.fast else -(-host.capacity // (2 * len(pairs)))
    if any(map(is_slow, players)):
        telling = min(telling, 4)
    parts, done, size = [], 0, min(-(-telling // cycle) * cycle, total)
    host.spare(1).reset(np.zeros(host.spare(1).size))  # so that making the games is not timed
    while size and time.monotonic() < deadline and not stops.wanted():
        began = time.monotonic()
        parts.append(duels(host, players, pairs, range(done, done + size), seed, deadline=deadline))
        played_out = max(parts[-1][1].finished.mean() * size, 0.5)
        done, pace = done + size, (time.monotonic() - began) / played_out
        size = int(min(total - done, max(deadline - time.monotonic(), 0) / pace)) // cycle * cycle
        if len(parts) == 1 and size:
            cut = ", cut to fit --max-seconds" * (done + size < total)
            seconds = pace * size + min(len(players) / 8, RANKING_SECONDS) + DRAWING_SECONDS
            say(f"{len(pairs)} pairs × {2 * (done + size)} games{cut}: about {seconds:.0f} s more.")

    scores = np.concatenate([scores for scores, _ in parts]) if parts else np.full((1, 1, 2), np.nan)
    if np.isnan(scores).all() and stops.requests.number:
        raise stops.Stopped(stops.requests.number)
    if np.isnan(scores).all():
        raise RunError("No game finished in the time allowed. Raise --max-seconds, or give fewer players.")
    columns = {key: np.concatenate([vars(p)[key] for _, p in parts]) for key in vars(parts[0][1]) if key != "effort"}
    played, finished = Played(**columns, effort=0), ~np.isnan(scores).ravel()
    records = dict(zip(pairs, records_of(spec, scores, played), strict=True)) | exact_records(decisions, players, pairs)
    is_whole = all(record.exact or record.games >= games for record in records.values())
    # Any figure for a player with no finished game would be made up, so the rest are numbered anew.
    kept = sorted({index for pair, record in records.items() if record.games for index in pair})
    met = {(kept.index(i), kept.index(j)): record for (i, j), record in records.items() if record.games}
    met = dict(sorted(({(j, i): record.reversed() for (i, j), record in met.items()} | met).items()))
    seated, returns = np.searchsorted(kept, played.seated[finished]), played.returns[finished]
    return Tournament([entries[index] for index in kept], met, len(scores), seated, returns, decisions, is_whole)


def returns_by_role(tournament: Tournament, roles: Sequence[str]) -> list[dict[str, Any]]:
    rows = []
    for (index, entry), role in itertools.product(enumerate(tournament.entries), dict.fromkeys(roles)):
        own = (tournament.seated == index) & (np.array(roles) == role)
        if (met := own.any(1)).any():
            mean, low, high = mean_interval((tournament.returns * own)[met].sum(1) / own[met].sum(1))
            figures = {"return": mean, "low": low, "high": high, "games": int(met.sum())}
            rows.append({"player": entry.name, "role": role, **figures})
    return rows


def returns_table(tournament: Tournament) -> np.ndarray:
    """[row, column, (value, low, high)]: each row's mean return in games shared with each column."""
    table, seated = np.full((len(tournament.entries), len(tournament.entries), 3), np.nan), tournament.seated
    for pair in tournament.records:
        if (met := (seated.min(1) == min(pair)) & (seated.max(1) == max(pair))).any():
            own = seated[met] == pair[0]
            table[pair] = mean_interval((tournament.returns[met] * own).sum(1) / own.sum(1))
    return table


def upsets(entries: Sequence[Entry], clearly_beats: np.ndarray) -> list[tuple[int, int]]:
    """Snapshots that clearly beat a later one of the same history."""
    pairs = [(i, j) for i, j in np.argwhere(clearly_beats).tolist() if entries[i].line == entries[j].line]
    return [(i, j) for i, j in pairs if entries[i].timesteps < entries[j].timesteps]
