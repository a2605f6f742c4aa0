"""Putting a tournament's players in order, by what their game pays."""

from typing import Any

import numpy as np

from arena.games import Host
from arena.judge.anchors import simple_players
from arena.judge.exploitability import small_tree_of
from arena.judge.measure import Measure
from arena.judge.ratings import nash_average
from arena.judge.records import Record, meet
from arena.judge.tournament import Tournament, chance_of_leading, rate

RESAMPLES = 1000


def rank(host: Host, held: Tournament, seed: int, deadline: float) -> tuple[Measure, list[dict[str, Any]]]:
    """A row for each player, best first, with its Elo, the figures that are made from returns, and any exact one."""
    knowable = all(entry.agents or entry.source == "random" for entry in held.entries)
    decisions = small_tree_of(host.spec) if knowable else None
    measure, rows, columns = Measure.of(host.spec, solved=bool(decisions)), rate(held, seed, deadline - 1), {}
    if measure.in_returns:
        extra = _against_simple_players(host, held, seed, deadline) if measure.worst_case else [[]] * len(rows)
        columns = _from_returns(held, extra, "worst_return" if measure.worst_case else "return", seed)
    if measure.exact and decisions:
        exact = np.array([decisions.exploitability(entry.player) for entry in held.entries])
        columns |= {measure.name: exact, "chance_best": chance_of_leading(-exact[None])}
    rows = [
        {"order": index} | row | {name: float(column[index]) for name, column in columns.items()}
        for index, row in enumerate(rows)
    ]
    rows = measure.best_first(rows, lambda row: row[measure.name])
    return measure, [row | {"rank": place, "ranked_by": measure.name} for place, row in enumerate(rows, 1)]


def clear_wins(measure: Measure, held: Tournament) -> np.ndarray:
    """Whether each row clearly beats each column. The more players, the more evidence that takes."""
    wins = np.zeros((len(held.entries),) * 2, bool)
    for pair, record in held.both_ways().items():
        wins[pair] = measure.verdict(record, tests=len(held.entries) - 1) > 0
    return wins


def _against_simple_players(host: Host, held: Tournament, seed: int, deadline: float) -> list[list[Record]]:
    """By player. A field of similar snapshots may hold nobody who punishes a habit that they share."""
    count = len(held.entries)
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
