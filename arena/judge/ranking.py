"""Putting a tournament's players in order, by what their game pays."""

from typing import Any

import numpy as np

from arena.games import GameSpec, Host
from arena.judge.anchors import rewards_bluffing, simple_players
from arena.judge.exploitability import small_tree_of
from arena.judge.ratings import nash_average
from arena.judge.records import Record, meet
from arena.judge.tournament import Tournament, chance_of_leading

RESAMPLES = 1000
MEANINGS = {
    "elo": "Elo",
    "return": "mean return",
    "worst_return": "worst mean return against any one rival",
    "exploitability": "exact exploitability",
}


def rank(host: Host, held: Tournament, rows: list[dict[str, Any]], seed: int, deadline: float) -> list[dict[str, Any]]:
    """Add to `rate`'s rows the figures that are made from returns, and sort them. `ranked_by` names the column."""
    spec, by, columns = host.spec, "elo", {}
    if spec.stakes_vary:
        by = "worst_return" if rewards_bluffing(spec) else "return"
        columns = _from_returns(held, _against_simple_players(host, held, seed, deadline), by, seed)
    knowable = all(entry.agents or entry.source == "random" for entry in held.entries)
    if knowable and not spec.perfect_information and (decisions := small_tree_of(spec)):
        by, exact = "exploitability", np.array([decisions.exploitability(entry.player) for entry in held.entries])
        columns |= {by: exact, "chance_best": chance_of_leading(-exact[None])}
    rows = [
        {"order": index} | row | {name: float(column[index]) for name, column in columns.items()}
        for index, row in enumerate(rows)
    ]
    rows.sort(key=lambda row: row[by] if by == "exploitability" else -row[by])
    return [row | {"rank": place, "ranked_by": by} for place, row in enumerate(rows, 1)]


def clear_wins(spec: GameSpec, held: Tournament) -> np.ndarray:
    """Whether each row clearly beats each column. The more players, the more evidence that takes."""
    wins = np.zeros((len(held.entries),) * 2, bool)
    for pair, record in held.both_ways().items():
        wins[pair] = record.verdict(spec, tests=len(held.entries) - 1) > 0
    return wins


def _against_simple_players(host: Host, held: Tournament, seed: int, deadline: float) -> list[list[Record]]:
    """By player. A field of similar snapshots may hold nobody who punishes a habit that they share."""
    count = len(held.entries)
    if not rewards_bluffing(host.spec):
        return [[] for _ in range(count)]
    simple = list(simple_players(host.spec, seed).values())
    players = [entry.player for entry in held.entries] + simple
    pairs = [(index, count + rival) for index in range(count) for rival in range(len(simple))]
    records, _ = meet(host, players, pairs, len(held.scores), seed, deadline=deadline)
    return [records[first : first + len(simple)] for first in range(0, len(records), len(simple))]


def _from_returns(held: Tournament, extra: list[list[Record]], by: str, seed: int) -> dict[str, np.ndarray]:
    count, rng = len(held.entries), np.random.default_rng(seed)
    # The table as it was measured, and then as it might have come out.
    gains = np.full((1 + RESAMPLES, count, count + len(extra[0])), np.nan)

    def resampled(record: Record) -> np.ndarray:
        noise = rng.standard_t(max(record.evidence - 1, 2), RESAMPLES) * np.nan_to_num(record.spread)
        return record.gain + np.r_[0, noise] / max(record.evidence, 1) ** 0.5

    for (i, j), record in zip(held.pairs, held.records, strict=True):
        gains[:, i, j] = resampled(record)
        gains[:, j, i] = -gains[:, i, j]
    for i, records in enumerate(extra):
        for j, record in enumerate(records, count):
            gains[:, i, j] = resampled(record)
    field = np.nan_to_num(gains[:, :, :count])
    figures = {"return": field.sum(2) / (count - 1), "worst_return": np.nan_to_num(gains).min(2)}
    columns = {"chance_best": chance_of_leading(figures[by][1:])}
    for name, values in figures.items():
        low, high = np.percentile(values[1:] - np.median(values[1:], 0), [2.5, 97.5], axis=0)
        columns |= {name: values[0], f"{name}_low": values[0] + low, f"{name}_high": values[0] + high}
    weights, averages = nash_average(field[0])
    return columns | {"return_nash_weight": weights, "return_nash_average": averages.round(9) + 0.0}
