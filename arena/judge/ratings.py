"""From results to ratings."""

import numpy as np
from numpy.typing import ArrayLike

ELO = 400 / np.log(10)  # Elo points per unit of log-odds


def smoothed(points: np.ndarray | float, games: np.ndarray | float) -> np.ndarray:
    """A score with one extra drawn game, so that a clean sweep has finite log-odds."""
    return (np.asarray(points) + 0.5) / (np.asarray(games) + 1)


def log_odds(score: np.ndarray) -> np.ndarray:
    return np.log(score) - np.log1p(-score)


def bradley_terry(points: np.ndarray, games: np.ndarray) -> np.ndarray:
    """Elo ratings, with a mean of 0, from the `points` that each row took from each column in so many `games`.

    Every player is given one extra drawn game, spread over the others, so an unbeaten player's rating is finite.
    """
    count = len(points)
    prior = (1 - np.eye(count)) / max(count - 1, 1)
    points, games = points + prior / 2, games + prior
    strength = np.zeros(count)
    for _ in range(200):
        expected = 1 / (1 + np.exp(strength[None] - strength[:, None]))
        curvature = games * expected * (1 - expected)
        hessian = np.diag(curvature.sum(1)) - curvature + 1 / count  # the last term pins the mean
        step = np.linalg.solve(hessian, (points - games * expected).sum(1))
        strength += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-9:
            break
    return ELO * (strength - strength.mean())


def performance(ratings: ArrayLike, scores: ArrayLike, games: ArrayLike) -> float:
    """The Elo rating that best explains these scores against rivals of fixed ratings, and one extra drawn game."""
    ratings, scores, games = (np.asarray(column, float) for column in (ratings, scores, games))
    extra = games / games.sum()
    low, high = ratings.min() - 4000, ratings.max() + 4000
    for _ in range(50):
        middle = (low + high) / 2
        expected = (games + extra) @ (1 / (1 + np.exp((ratings - middle) / ELO)))
        low, high = (middle, high) if expected < games @ scores + 0.5 else (low, middle)
    return float(middle)
