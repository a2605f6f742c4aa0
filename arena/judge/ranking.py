"""Putting a tournament's players in order, by what their game pays."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from arena import stops
from arena.common.nash import nash_average
from arena.common.ratings import Ratings, Score, log_odds, smoothed
from arena.common.statistics import Estimate, mean_of
from arena.games import Host
from arena.judge.anchors import simple_players
from arena.judge.measure import Measure
from arena.judge.tournament import Tournament
from arena.play.players import has_probabilities
from arena.play.records import Record, meet

RESAMPLES, FEWEST_NASH_RESAMPLES, NASH_RESAMPLES, NASH_SECONDS = 1000, 40, 200, 3
CLEAR_LEAD = 0.975  # the share of resamples in which a player must come first to be called the best

Records = Mapping[tuple[int, int], Record]


def rank(host: Host, held: Tournament, seed: int, deadline: float) -> tuple[Measure, list[dict[str, Any]]]:
    """A row for each player, best first, with its Elo, the figures that are made from returns, and any exact one.

    Each figure is worked out as [sample, player]: first as it was measured, and then as it might have come out.
    """
    decisions = held.decisions if all(has_probabilities(entry.player) for entry in held.entries) else None
    measure, count, rng = Measure.of(host.spec, solved=bool(decisions)), len(held.entries), np.random.default_rng(seed)
    scores, evidence = _resampled_scores(held.records, count, rng)
    figures = {"elo": _resampled_elo(held.records, count, rng)}
    odds = np.nan_to_num(log_odds(smoothed(scores, evidence)))
    figures["nash_weight"], figures["nash_average"] = _nash_figures(odds, deadline)
    if measure.in_returns:
        habits = _against_simple_players(host, held, seed, deadline) if measure.worst_case else {}
        gains = _resampled_gains({**held.records, **habits}, count, rng)
        figures |= {"return": np.nanmean(gains[..., :count], 2), "worst_return": np.nan_to_num(gains).min(2)}
        nash = _nash_figures(np.nan_to_num(gains[..., :count]), deadline)
        figures["return_nash_weight"], figures["return_nash_average"] = nash
    columns = {"in_support": (figures["nash_weight"][1:] > 1e-6).mean(0)}
    for name, samples in figures.items():
        if not name.endswith(
            "weight"
        ):  # noise drags a minimum down, and smoothing shifts it, so only its spread counts
            samples[1:] += samples[0] - np.median(samples[1:], 0)
        columns |= _with_bounds(name, samples)
    if measure.exact and decisions:
        columns[measure.name] = np.array([decisions.exploitability(entry.player) for entry in held.entries])
    samples = -columns[measure.name][None] if measure.exact else figures[measure.name][1:]
    leads = np.isclose(samples, samples.max(1, keepdims=True))
    columns["chance_best"] = (leads / leads.sum(1, keepdims=True)).mean(0)  # a tie is shared
    rows: list[dict[str, Any]] = [
        {"order": index, "player": entry.name}
        | mean_of([Measure("score").estimate(one) for (i, _), one in held.records.items() if i == index]).columns(
            "score"
        )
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
    figure = f"Its figure is {estimate_in(first, measure.name):{'.0f' if measure.name == 'elo' else '.4g'}}"
    if "chance_best" in first and not measure.exact:
        share = "over 99%" if chance > 0.99 else f"{chance:.0%}"
        figure += f", and it comes first of these {len(ranked)} in {share} of resamples of the games"
    if chance >= CLEAR_LEAD:
        return f"Best by {measure.words}: {name}\n{figure}."
    return f"No clear lead by {measure.words}. The highest placed is {name}\n{figure}."


def clear_wins(measure: Measure, records: Records, count: int, tests: int) -> np.ndarray:
    """Whether each row clearly beats each column. The more `tests` each player faces, the more evidence that takes."""
    wins = np.zeros((count, count), bool)
    for pair, record in records.items():
        wins[pair] = measure.side(record, tests) > 0
    return wins


def cycles(clearly_beats: np.ndarray) -> list[tuple[int, int, int]]:
    """Triples in which each clearly beats the next."""
    return [
        (i, j, int(k))
        for i, j in np.argwhere(np.triu(clearly_beats)).tolist()
        for k in np.flatnonzero(clearly_beats[j] & clearly_beats[:, i])
        if k > i
    ]


def _resampled_elo(records: Records, count: int, rng: np.random.Generator) -> np.ndarray:
    """With a mean of 0."""
    ratings = Ratings(0, [Score(i, j, one.score, one.evidence) for (i, j), one in records.items() if i < j])
    values, covariance = [ratings[index] for index in range(count)], ratings.covariance(range(count))
    samples = np.vstack([values, rng.multivariate_normal(values, covariance, RESAMPLES, check_valid="ignore")])
    return samples - samples.mean(1, keepdims=True)


def _resampled_scores(records: Records, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """[sample, row, column], and the evidence for each cell. Half a win and half a loss more let a sweep vary."""
    scores, evidence = np.full((1 + NASH_RESAMPLES, count, count), np.nan), np.zeros((count, count))
    for (i, j), record in records.items():
        if i < j:
            won, lost = record.evidence * np.array([record.score, 1 - record.score]).clip(0) + 0.5
            scores[:, i, j] = np.r_[record.score, rng.beta(won, lost, NASH_RESAMPLES)]
            scores[:, j, i], evidence[[i, j], [j, i]] = 1 - scores[:, i, j], record.evidence
    return scores, evidence


def _resampled_gains(records: Records, count: int, rng: np.random.Generator) -> np.ndarray:
    """[sample, row, column], where columns beyond `count` are the simple players."""
    gains = np.full((1 + RESAMPLES, count, 1 + max(j for _, j in records)), np.nan)
    for (i, j), record in records.items():
        if i < j:
            noise = rng.standard_t(max(min(record.evidence, record.deals) - 1, 2), RESAMPLES)
            gains[:, i, j] = (
                record.gain + np.r_[0, noise] * np.nan_to_num(record.spread) / max(record.evidence, 1) ** 0.5
            )
        if i < j < count:
            gains[:, j, i] = -gains[:, i, j]
    return gains


def _nash_figures(tables: np.ndarray, deadline: float) -> tuple[np.ndarray, np.ndarray]:
    """The weights and the averages, for as many of [sample, row, column] as there is time for."""
    deadline, found = min(deadline, time.monotonic() + NASH_SECONDS), []
    for table in tables[: 1 + NASH_RESAMPLES]:
        found.append(nash_average((table - table.T) / 2))
        if len(found) > FEWEST_NASH_RESAMPLES and (time.monotonic() > deadline or stops.wanted()):
            break
    weights, averages = np.array(found).transpose(1, 0, 2)
    return weights, averages


def _with_bounds(name: str, samples: np.ndarray) -> dict[str, np.ndarray]:
    measured, (low, high) = samples[0].round(9) + 0.0, np.percentile(samples[1:], [2.5, 97.5], axis=0).round(9) + 0.0
    return {name: measured, f"{name}_low": np.minimum(low, measured), f"{name}_high": np.maximum(high, measured)}


def _against_simple_players(host: Host, held: Tournament, seed: int, deadline: float) -> Records:
    """A field of similar snapshots may hold nobody who punishes a habit that they share."""
    players = [*(entry.player for entry in held.entries), *simple_players(host.spec, seed).values()]
    pairs = [(i, j) for i in range(len(held.entries)) for j in range(len(held.entries), len(players))]
    return dict(zip(pairs, meet(host, players, pairs, held.rounds, seed, deadline=deadline)[0], strict=True))
