"""Intervals, all at 95%."""

from typing import Any

import numpy as np
from scipy import special

Z = 1.959964


def mean_interval(values: Any) -> tuple[float, float, float]:
    """The mean and its bounds by Student's t; the bounds are NaN for a single value."""
    values = np.ravel(values).astype(float)
    mean, count = float(values.mean()), len(values)
    error = float(special.stdtrit(count - 1, 0.975) * values.std(ddof=1) / count**0.5) if count > 1 else np.nan
    return mean, mean - error, mean + error


def wilson(score: Any, games: Any) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on a share. Draws only lower the variance, so these hold for scores too."""
    centre = (score * games + Z**2 / 2) / (games + Z**2)
    error = Z * np.sqrt(score * (1 - score) * games + Z**2 / 4) / (games + Z**2)
    return np.clip(centre - error, 0, 1), np.clip(centre + error, 0, 1)


def equality(returns: np.ndarray) -> np.ndarray:
    """1 - Gini along the last axis. Sizes stand in for the total, so that negative returns keep it within 0 to 1."""
    gaps = np.abs(returns[..., :, None] - returns[..., None, :]).sum((-1, -2))
    size = 2 * returns.shape[-1] * np.abs(returns).sum(-1)
    return 1 - gaps / np.where(size > 0, size, 1)


def improvement(ours: np.ndarray, theirs: np.ndarray, resamples: int = 2000) -> tuple[float, float, float]:
    """The chance that one of our runs beats one of theirs on the same task, from [task, seed], a tie counting half.

    The bounds come from resampling seeds within each task (Agarwal et al., 2021).
    """

    def chance(a: np.ndarray, b: np.ndarray) -> float:
        return float(((a[:, :, None] > b[:, None]) + 0.5 * (a[:, :, None] == b[:, None])).mean())

    rng = np.random.default_rng(0)

    def resampled(runs: np.ndarray) -> np.ndarray:
        return np.take_along_axis(runs, rng.integers(runs.shape[1], size=runs.shape), 1)

    low, high = np.percentile([chance(resampled(ours), resampled(theirs)) for _ in range(resamples)], [2.5, 97.5])
    return chance(ours, theirs), float(low), float(high)
