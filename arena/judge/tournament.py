"""Everyone against everyone, and what the results say."""

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from arena import stops
from arena.errors import RunError
from arena.games import Host
from arena.judge.ratings import bradley_terry, log_odds, nash_average, smoothed
from arena.judge.records import Record, meet, records_of
from arena.judge.statistics import mean_interval
from arena.nn import Agent
from arena.play import Player, duels
from arena.play.matches import Played

RESAMPLES, RESAMPLING_SECONDS, DRAWING_SECONDS = 200, 5, 1
PILOT_ROUNDS = 16


@dataclass
class Entry:
    name: str
    source: str  # what to type for it
    player: Player
    agents: list[Agent] | None = None
    line: str = ""  # the history that it is part of
    timesteps: int = 0
    run_timesteps: int | None = None  # how far its run had come, by which a later reader can tell that this is stale


@dataclass
class Tournament:
    entries: Sequence[Entry]
    pairs: list[tuple[int, int]]
    scores: np.ndarray  # [round, pair, 2], NaN where unfinished
    seated: np.ndarray  # [game, seat], finished games only
    returns: np.ndarray  # [game, seat]
    records: list[Record]  # by pair

    def table(self, column: str = "score") -> np.ndarray:
        """[player, player]: one field of their records, or NaN where they have not met."""
        table = np.full((len(self.entries),) * 2, np.nan)
        for pair, record in self.both_ways().items():
            table[pair] = getattr(record, column)
        return table

    def both_ways(self) -> dict[tuple[int, int], Record]:
        """The record of each player against each that it met."""
        met = {pair: record for pair, record in zip(self.pairs, self.records, strict=True) if record.games}
        return dict(sorted((met | {(j, i): record.reversed() for (i, j), record in met.items()}).items()))


def hold(
    host: Host, entries: Sequence[Entry], games: int, seed: int, deadline: float, say: Callable[[str], None]
) -> Tournament:
    """Play `games` for each pair, or as many as the deadline allows. A first few rounds time the rest."""
    spec, players = host.spec, [entry.player for entry in entries]
    choose = itertools.combinations if spec.competitive else itertools.combinations_with_replacement
    pairs = [(i, j) for i, j in choose(range(len(players)), 2) if spec.num_seats > 1 or i == j]
    cycle = max(spec.teams) + 1 if any(spec.teams) else spec.num_seats  # rounds until each team has been the lone one
    cycle = cycle if cycle > 2 else 1
    total = -(-games // (2 * cycle)) * cycle
    # A round's cost can be told only from a batch that is about as full as the later ones.
    telling = max(total // 8, 1) if spec.fast else -(-host.capacity // (2 * len(pairs)))
    parts, done, size = [], 0, min(-(-telling // cycle) * cycle, total)
    host.spare(1).reset(np.zeros(host.spare(1).size))  # so that making the games is not timed
    while size and time.monotonic() < deadline and not stops.wanted():
        began = time.monotonic()
        parts.append(duels(host, players, pairs, range(done, done + size), seed, deadline=deadline))
        done, pace = done + size, (time.monotonic() - began) / size
        size = int(min(total - done, max(deadline - time.monotonic(), 0) / pace)) // cycle * cycle
        if len(parts) == 1:
            cut = ", cut to fit --max-seconds" * (done + size < total)
            seconds = pace * size + min(len(players) / 8, RESAMPLING_SECONDS) + DRAWING_SECONDS
            say(f"{len(pairs)} pairs × {2 * (done + size)} games{cut}: about {seconds:.0f} s more.")

    scores = np.concatenate([scores for scores, _ in parts]) if parts else np.full((1, 1, 2), np.nan)
    if np.isnan(scores).all() and stops.requests.number:
        raise stops.Stopped(stops.requests.number)
    if np.isnan(scores).all():
        raise RunError("No game finished in the time allowed. Raise --max-seconds, or give fewer players.")
    columns = [np.concatenate([vars(p)[key] for _, p in parts]) for key in ("seated", "returns", "finished", "lines")]
    played, finished = Played(columns[0], columns[1], columns[2], columns[3], 0), ~np.isnan(scores).ravel()
    return Tournament(
        entries, pairs, scores, played.seated[finished], played.returns[finished], records_of(spec, scores, played)
    )


def lacks_variety(host: Host, entries: Sequence[Entry], seed: int, deadline: float) -> bool:
    """Whether the last two players that never vary their moves mostly repeat their games."""
    players = [entry.player for entry in entries if entry.player.deterministic][-2:]
    if len(players) < 2 or host.spec.num_seats == 1:
        return False
    (record,), _ = meet(host, players, [(0, 1)], PILOT_ROUNDS, seed, deadline=deadline)
    return record.repeats_itself


def rate(tournament: Tournament, seed: int, deadline: float) -> list[dict[str, Any]]:
    """Elo and Nash figures for each player, with their spread when the games are resampled."""
    games = np.rint(np.nan_to_num(tournament.table("evidence")))

    def figures(table: np.ndarray) -> tuple[np.ndarray, ...]:
        points = np.nan_to_num(table) * games
        odds = log_odds(smoothed(points, games))
        return bradley_terry(points, games), *nash_average((odds - odds.T) / 2)

    table, rng = tournament.table(), np.random.default_rng(seed)
    samples: list[tuple[np.ndarray, ...]] = []
    elo, weights, averages = figures(table)
    stop = min(deadline, time.monotonic() + RESAMPLING_SECONDS)
    outcomes = [_outcomes(tournament.scores[:, index], games[pair]) for index, pair in enumerate(tournament.pairs)]
    while len(samples) < RESAMPLES and (len(samples) < 20 or (time.monotonic() < stop and not stops.wanted())):
        again = np.zeros_like(table)
        for (i, j), (values, chances) in zip(tournament.pairs, outcomes, strict=True):
            again[i, j] = rng.multinomial(games[i, j], chances) @ values / max(games[i, j], 1)
            again[j, i] = 1 - again[i, j]
        samples.append(figures(again)[:2])
    elos, supports = np.array(samples).transpose(1, 0, 2)
    # The resamples are smoothed twice, which shifts them, so only their spread is used.
    low, high = elo + np.percentile(elos - np.median(elos, 0), [2.5, 97.5], axis=0)
    mean_scores = np.nansum(table, 1) / np.maximum((games > 0).sum(1), 1)
    columns = {"score": mean_scores, "elo": elo, "elo_low": low, "elo_high": high}
    columns |= {"nash_weight": weights, "nash_average": averages.round(9) + 0.0}
    columns["in_support"] = (supports > 1e-6).mean(0)
    columns["chance_best"] = chance_of_leading(elo + elos - np.median(elos, 0))
    return [
        {"player": entry.name, **{name: float(column[index]) for name, column in columns.items()}}
        | {"timesteps": entry.timesteps if entry.line else None, "history": entry.line, "source": entry.source}
        for index, entry in enumerate(tournament.entries)
    ]


def chance_of_leading(samples: np.ndarray) -> np.ndarray:
    """The share of [sample, player] in which each player leads. A tie is shared."""
    leads = np.isclose(samples, samples.max(1, keepdims=True))
    return (leads / leads.sum(1, keepdims=True)).mean(0)


def _outcomes(scores: np.ndarray, games: float) -> tuple[np.ndarray, np.ndarray]:
    """A pair's possible scores and their chances, with half a win and half a loss added so that a sweep can vary."""
    values, counts = np.unique(scores[~np.isnan(scores)], return_counts=True)
    chances = np.r_[counts * games / max(counts.sum(), 1), 0.5, 0.5]
    return np.r_[values, 0, 1], chances / chances.sum()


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
    """Each row's mean return in games shared with each column."""
    table, seated = np.full((len(tournament.entries),) * 2, np.nan), tournament.seated
    for i, j in tournament.pairs:
        if (met := (seated.min(1) == i) & (seated.max(1) == j)).any():
            table[i, j], table[j, i] = (tournament.returns[met][seated[met] == player].mean() for player in (i, j))
    return table


def upsets(entries: Sequence[Entry], clearly_beats: np.ndarray) -> list[tuple[int, int]]:
    """Snapshots that clearly beat a later one of the same history."""
    pairs = [(i, j) for i, j in np.argwhere(clearly_beats).tolist() if entries[i].line == entries[j].line]
    return [(i, j) for i, j in pairs if entries[i].timesteps < entries[j].timesteps]


def cycles(clearly_beats: np.ndarray) -> list[tuple[int, int, int]]:
    """Triples in which each clearly beats the next."""
    return [
        (i, j, int(k))
        for i, j in np.argwhere(np.triu(clearly_beats)).tolist()
        for k in np.flatnonzero(clearly_beats[j] & clearly_beats[:, i])
        if k > i
    ]
