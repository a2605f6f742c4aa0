"""From results to ratings. This one fit serves a run's curves, a pool's payoffs and `evaluate`."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from arena.common.statistics import Estimate

ELO = 400 / np.log(10)  # Elo points per unit of log-odds
JUMP = 2  # standard errors, beyond which a gap that may jump gives way to the games


class Score(NamedTuple):
    """What the first player took from the second in so many games, a draw being half."""

    first: Hashable
    second: Hashable
    score: float
    games: float


class Gap(NamedTuple):
    """How far the first player's rating is above the second's. One that `may_jump` is only an expectation."""

    first: Hashable
    second: Hashable
    size: float
    error: float
    may_jump: bool = False


class Ratings:
    """The likeliest rating of every player at once, with `zero` at 0. Scores make it a Bradley-Terry fit, in Elo.

    No rating is taken as given, so an interval includes the error of the players that it was measured against.
    `unit` is a usual difference between two ratings.
    """

    def __init__(self, zero: Hashable, scores: Sequence[Score] = (), gaps: Sequence[Gap] = (), unit: float = ELO):
        from scipy import sparse  # which is slow to import
        from scipy.sparse.linalg import splu

        names = [name for row in (*scores, *gaps) for name in row[:2]]
        self._unit, self._places = unit, {name: place for place, name in enumerate(dict.fromkeys([zero, *names]))}
        pairs, count = np.array([self._places[name] for name in names], int).reshape(-1, 2), len(self._places)
        signs = np.tile([1.0, -1.0], len(pairs)), (np.arange(len(pairs)).repeat(2), pairs.ravel())
        differences = sparse.csc_array(signs, (len(pairs), count))  # [row, player]
        # This keeps `zero` from moving, and gives a player who has no chain of games to it a vast interval.
        stiffness = sparse.diags_array(np.r_[1e14, np.full(count - 1, 1e-6)])
        points, games = _with_one_draw_each(pairs[: len(scores)], np.reshape([row[2:] for row in scores], (-1, 2)))
        sizes, errors, may_jump = np.reshape([row[2:] for row in gaps], (-1, 3)).T / [[unit], [unit], [1]]

        self._values = np.zeros(count)
        for _ in range(200):  # Newton's method
            odds, fitted = np.split(differences @ self._values, [len(scores)])
            expected = 1 / (1 + np.exp(-odds))
            weights = 1 / (errors**2 + may_jump * ((sizes - fitted) / JUMP) ** 2 + 1e-8)
            slopes = np.r_[points - games * expected, weights * (sizes - fitted)]
            curvatures = sparse.diags_array(np.r_[games * expected * (1 - expected), weights])
            self._hessian = splu(sparse.csc_array(differences.T @ curvatures @ differences + stiffness))
            step = self._hessian.solve(differences.T @ slopes)
            self._values += step / max(1, np.abs(step).max() if scores else 1)
            if np.abs(step).max() < 1e-6:
                break

    def __contains__(self, name: Hashable) -> bool:
        return name in self._places

    def __getitem__(self, name: Hashable) -> float:
        return float(self._values[self._places[name]] * self._unit)

    def covariance(self, names: Sequence[Hashable]) -> np.ndarray:
        places = [self._places[name] for name in names]
        chosen = np.arange(len(self._places))[:, None] == places
        return self._hessian.solve(chosen.astype(float))[places] * self._unit**2

    def estimate(self, name: Hashable, against: Hashable | None = None) -> Estimate:
        """Its rating, or its lead over another. That is known better, since the two share most of their error."""
        names = [name, next(iter(self._places)) if against is None else against]
        variance = np.array([1, -1]) @ self.covariance(names) @ [1, -1]
        return Estimate.about(self[name] - self[names[1]], max(variance, 0) ** 0.5)


def _with_one_draw_each(pairs: np.ndarray, results: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points and games. A draw is shared among each player's matches, so that an unbeaten one's rating is finite."""
    scores, games = results.T
    totals = np.bincount(pairs.ravel(), games.repeat(2))
    extra = (games[:, None] / totals[pairs]).mean(1)
    return scores * games + extra / 2, games + extra


def smoothed(score: Any, games: Any) -> Any:
    """A score with one extra drawn game, so that a clean sweep has finite log-odds."""
    return (score * games + 0.5) / (games + 1)


def log_odds(score: Any) -> Any:
    return np.log(score) - np.log1p(-score)
