"""Putting a tournament's players in order, by what their game pays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from arena.common.nash import nash_average
from arena.games import Host
from arena.judge.anchors import simple_players
from arena.judge.measure import Measure
from arena.judge.records import Record, meet
from arena.judge.statistics import Estimate
from arena.judge.tournament import Tournament, chance_of_leading, rate, with_bounds
from arena.play.players import has_probabilities

RESAMPLES, NASH_RESAMPLES = 1000, 80
CLEAR_LEAD = 0.975  # the share of resamples in which a player must come first to be called the best


def rank(host: Host, held: Tournament, seed: int, deadline: float) -> tuple[Measure, list[dict[str, Any]]]:
    """A row for each player, best first, with its Elo, the figures that are made from returns, and any exact one."""
    decisions = held.decisions if all(has_probabilities(entry.player) for entry in held.entries) else None
    measure, columns = Measure.of(host.spec, solved=bool(decisions)), rate(held, seed, deadline - 1)
    if measure.in_returns:
        extra = _against_simple_players(host, held, seed, deadline) if measure.worst_case else [[]] * len(held.entries)
        columns |= _from_returns(held, extra, "worst_return" if measure.worst_case else "return", seed)
    if measure.exact and decisions:
        exact = np.array([decisions.exploitability(entry.player) for entry in held.entries])
        columns |= {measure.name: exact, "chance_best": chance_of_leading(-exact[None])}
    rows: list[dict[str, Any]] = [
        {"order": index, "player": entry.name}
        | {name: float(column[index]) for name, column in columns.items()}
        | {"timesteps": entry.timesteps if entry.line else None, "history": entry.line, "source": entry.place}
        for index, entry in enumerate(held.entries)
    ]
    rows = measure.best_first(rows, lambda row: row[measure.name])
    return measure, [row | {"rank": place, "ranked_by": measure.name} for place, row in enumerate(rows, 1)]


def estimate_in(row: Mapping[str, Any], name: str) -> Estimate:
    """A figure in a row of results, as made or as read from a file. One that is exact has no columns of bounds."""
    unknown = row[name] if name == "exploitability" else ""
    cells = row[name], row.get(f"{name}_low", unknown), row.get(f"{name}_high", unknown)
    return Estimate(*(np.nan if cell == "" else float(cell) for cell in cells))


def best_in_words(ranked: Sequence[Mapping[str, Any]], sources: Mapping[str, str] | None = None) -> str:
    """From the rows of `rank`, as made or as read. `sources` has what to call a player."""
    first, measure = ranked[0], Measure(ranked[0].get("ranked_by", "elo"))
    name, chance = (sources or {}).get(first["player"], first["player"]), float(first.get("chance_best", 0))
    figure = f"{estimate_in(first, measure.name):{'.0f' if measure.name == 'elo' else '.4g'}}"
    sure = f", and it comes first in {chance:.0%} of resamples of the games" * (
        "chance_best" in first and not measure.exact
    )
    if chance >= CLEAR_LEAD:
        return f"Best by {measure.words}: {name}\nIts figure is {figure}{sure}."
    return f"No clear lead by {measure.words}. The highest placed is {name}\nIts figure is {figure}{sure}."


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
        noise = rng.standard_t(max(min(record.evidence, record.deals) - 1, 2), RESAMPLES) * np.nan_to_num(record.spread)
        return record.gain + np.r_[0, noise] / max(record.evidence, 1) ** 0.5

    for (i, j), record in zip(held.pairs, held.records, strict=True):
        gains[:, i, j] = resampled(record)
        gains[:, j, i] = -gains[:, i, j]
    for i, records in enumerate(extra):
        for j, record in enumerate(records, count):
            gains[:, i, j] = resampled(record)
    field = np.nan_to_num(gains[:, :, :count])
    figures = {"return": np.nanmean(gains[:, :, :count], 2), "worst_return": np.nan_to_num(gains).min(2)}
    figures = {name: np.vstack([one[0], one[0] + one[1:] - np.median(one[1:], 0)]) for name, one in figures.items()}
    weights, averages = np.array([nash_average(table) for table in field[: 1 + NASH_RESAMPLES]]).transpose(1, 0, 2)
    columns = with_bounds(**figures, return_nash_weight=weights, return_nash_average=averages)
    return columns | {"chance_best": chance_of_leading(figures[by][1:])}
