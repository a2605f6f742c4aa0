"""Everyone against everyone, and what the results say."""

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from arena import stops
from arena.common.nash import nash_average
from arena.errors import RunError
from arena.games import Host
from arena.judge.ratings import bradley_terry, log_odds, smoothed
from arena.judge.records import Record, exact_records, records_of
from arena.judge.statistics import mean_interval
from arena.nn import Agent
from arena.play import Player, duels
from arena.play.decisions import Decisions
from arena.play.loading import anchored_player
from arena.play.matches import Played, sides_of
from arena.play.mixtures import Trained
from arena.play.players import is_slow

RESAMPLES, RESAMPLING_SECONDS, DRAWING_SECONDS = 200, 5, 1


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
    pairs: list[tuple[int, int]]
    scores: np.ndarray  # [round, pair, 2], NaN where unfinished
    seated: np.ndarray  # [game, seat], finished games only
    returns: np.ndarray  # [game, seat]
    records: list[Record]  # by pair
    decisions: Decisions | None = None
    is_whole: bool = True  # every pair has played all its games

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
            seconds = pace * size + min(len(players) / 8, RESAMPLING_SECONDS) + DRAWING_SECONDS
            say(f"{len(pairs)} pairs × {2 * (done + size)} games{cut}: about {seconds:.0f} s more.")

    scores = np.concatenate([scores for scores, _ in parts]) if parts else np.full((1, 1, 2), np.nan)
    if np.isnan(scores).all() and stops.requests.number:
        raise stops.Stopped(stops.requests.number)
    if np.isnan(scores).all():
        raise RunError("No game finished in the time allowed. Raise --max-seconds, or give fewer players.")
    columns = {key: np.concatenate([vars(p)[key] for _, p in parts]) for key in vars(parts[0][1]) if key != "effort"}
    played, finished = Played(**columns, effort=0), ~np.isnan(scores).ravel()
    records = dict(zip(pairs, records_of(spec, scores, played), strict=True)) | exact_records(decisions, players, pairs)
    seated, returns = played.seated[finished], played.returns[finished]
    is_whole = all(record.exact or record.games >= games for record in records.values())
    held = Tournament(entries, pairs, scores, seated, returns, list(records.values()), decisions, is_whole)
    return _without_the_unplayed(held)


def _without_the_unplayed(held: Tournament) -> Tournament:
    """Any figure for a player with no finished game would be made up."""
    met = [index for index, record in enumerate(held.records) if record.games]
    kept = np.unique(pairs := np.array(held.pairs)[met])
    return replace(
        held,
        entries=[held.entries[index] for index in kept],
        pairs=[(i, j) for i, j in kept.searchsorted(pairs).tolist()],
        scores=held.scores[:, met],
        seated=kept.searchsorted(held.seated),
        records=[held.records[index] for index in met],
    )


def rate(tournament: Tournament, seed: int, deadline: float) -> dict[str, np.ndarray]:
    """Columns of scores, Elo and Nash figures, each with its interval from resampling the games."""
    games = np.rint(np.nan_to_num(tournament.table("evidence")))

    def figures(table: np.ndarray) -> tuple[np.ndarray, ...]:
        points = np.nan_to_num(table) * games
        odds, scores = (
            log_odds(smoothed(points, games)),
            np.nansum(table * (games > 0), 1) / np.maximum((games > 0).sum(1), 1),
        )
        return scores, bradley_terry(points, games), *nash_average((odds - odds.T) / 2)

    table, rng = tournament.table(), np.random.default_rng(seed)
    samples, stop = [figures(table)], min(deadline, time.monotonic() + RESAMPLING_SECONDS)
    outcomes = [_outcomes(tournament.scores[:, index], record) for index, record in enumerate(tournament.records)]
    while len(samples) <= RESAMPLES and (len(samples) <= 40 or (time.monotonic() < stop and not stops.wanted())):
        again = np.zeros_like(table)
        for (i, j), (values, chances) in zip(tournament.pairs, outcomes, strict=True):
            again[i, j] = rng.multinomial(games[i, j], chances) @ values / max(games[i, j], 1)
            again[j, i] = 1 - again[i, j]
        samples.append(figures(again))
    scores, elos, weights, averages = np.array(samples).transpose(1, 0, 2)
    # The resamples are smoothed twice, which shifts them, so only their spread is used.
    scores, elos, averages = (
        np.vstack([one[0], one[0] + one[1:] - np.median(one[1:], 0)]) for one in (scores, elos, averages)
    )
    columns = with_bounds(score=scores.clip(0, 1), elo=elos, nash_weight=weights, nash_average=averages)
    return columns | {"in_support": (weights[1:] > 1e-6).mean(0), "chance_best": chance_of_leading(elos[1:])}


def with_bounds(**figures: np.ndarray) -> dict[str, np.ndarray]:
    """Three columns for each [sample, player], whose first sample is the figure as it was measured."""
    columns: dict[str, np.ndarray] = {}
    for name, values in figures.items():
        measured, (low, high) = values[0].round(9) + 0.0, np.percentile(values[1:], [2.5, 97.5], axis=0).round(9) + 0.0
        columns |= {
            name: measured,
            f"{name}_low": np.minimum(low, measured),
            f"{name}_high": np.maximum(high, measured),
        }
    return columns


def chance_of_leading(samples: np.ndarray) -> np.ndarray:
    """The share of [sample, player] in which each player leads. A tie is shared."""
    leads = np.isclose(samples, samples.max(1, keepdims=True))
    return (leads / leads.sum(1, keepdims=True)).mean(0)


def _outcomes(scores: np.ndarray, record: Record) -> tuple[np.ndarray, np.ndarray]:
    """A pair's possible scores and their chances, with half a win and half a loss added so that a sweep can vary."""
    if record.exact:
        return np.array([record.score]), np.ones(1)
    values, counts = np.unique(scores[~np.isnan(scores)], return_counts=True)
    chances = np.r_[counts * record.evidence / max(counts.sum(), 1), 0.5, 0.5]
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
    """[row, column, (value, low, high)]: each row's mean return in games shared with each column."""
    table, seated = np.full((len(tournament.entries), len(tournament.entries), 3), np.nan), tournament.seated
    for i, j in tournament.pairs:
        if (met := (seated.min(1) == i) & (seated.max(1) == j)).any():
            for player, other in ((i, j), (j, i)):
                own = seated[met] == player
                table[player, other] = mean_interval((tournament.returns[met] * own).sum(1) / own.sum(1))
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
