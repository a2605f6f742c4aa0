"""Questions about one player: what search it takes to beat it, and how it mixes in."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from arena.common.statistics import equality, mean_interval, share_interval, wilson
from arena.errors import RunError
from arena.games import Host, game_seeds
from arena.play import Player, load_player
from arena.play.matches import duels, play
from arena.tools._players import Entry

Measure = Callable[[int], tuple[float, int] | None]  # a budget to (UCT's score, games), or None when out of time


def least_budget(measure: Measure, threshold: float, cap: int) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Double the budget until it scores `threshold`, then bisect. Returns the answer and every budget's result.

    The interval runs from the largest budget that clearly falls short to the smallest that clearly suffices.
    """
    log: dict[int, dict[str, Any]] = {}

    def suffices(budget: int) -> bool | None:
        if budget not in log:
            if not (result := measure(budget)):
                return None
            (score, games), (low, high) = result, map(float, wilson(*result))
            log[budget] = {"simulations": budget, "score": score, "low": low, "high": high, "games": games}
        return log[budget]["score"] >= threshold

    short, enough = 0, 1
    while (answer := suffices(enough)) is False and enough < cap:
        short, enough = enough, min(2 * enough, cap)
    if answer:
        first = enough
        while enough - short > max(1, short // 8) and (middle := suffices(budget := (short + enough) // 2)) is not None:
            short, enough = (short, budget) if middle else (budget, enough)
        for budget in (min(2 * first, cap), min(4 * first, cap)):  # look for the interval's upper end
            if all(row["low"] < threshold for row in log.values()):
                suffices(budget)
    rows = [log[budget] for budget in sorted(log)]
    found = enough if answer else None
    low = max([0] + [budget for budget in log if log[budget]["high"] < threshold and budget < (found or np.inf)])
    high = min(
        [budget for budget in log if log[budget]["low"] >= threshold and found and budget >= found], default=None
    )
    return {"simulations": found, "low": low, "high": high, "largest_tried": max(log, default=0)}, rows


def uct_measure(host: Host, entry: Entry, games: int, seed: int, deadline: float) -> Measure:
    def measure(budget: int) -> tuple[float, int] | None:
        players = [load_player(f"mcts:{budget}", host.spec, seed=seed), entry.player]
        scores, _ = duels(host, players, [(0, 1)], range(-(-games // 2)), seed, deadline=deadline)
        if np.isnan(scores).any():  # the games that did finish are the short ones, which would bias the score
            return None
        print(
            f"  mcts:{budget} scores {share_interval(scores.mean(), scores.size):.3f} against {entry.name}", flush=True
        )
        return float(scores.mean()), scores.size

    return measure


def among_strangers(
    host: Host, entry: Entry, background: Sequence[Player], focal_seats: int, games: int, seed: int, deadline: float
) -> dict[str, Any]:
    """Returns per head with the player in some seats, drawn at random, and background players in the rest."""
    rng, shape = np.random.default_rng(seed), (games, host.spec.num_seats)
    focal = rng.random(shape).argsort(1) < focal_seats
    seated = np.where(focal, 0, 1 + rng.integers(len(background), size=shape))
    played = play(host, [entry.player, *background], seated, game_seeds(games, seed), deadline=deadline)
    if not (count := int(played.finished.sum())):
        raise RunError("No game finished in the time allowed. Raise --max-seconds.")
    ours, theirs = (played.returns[own & played.finished[:, None]].reshape(count, -1) for own in (focal, ~focal))
    row: dict[str, Any] = {"player": entry.name, "games": count}
    for name, values in {"focal": ours.mean(1), "background": theirs.mean(1), "equality": equality(theirs)}.items():
        row |= dict(zip((name, f"{name}_low", f"{name}_high"), mean_interval(values), strict=True))
    return row


def fresh_folder(parent: Path, name: str) -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    return next(path for n in range(10_000) if not (path := parent / f"{name}-{stamp}{f'-{n}' if n else ''}").exists())
