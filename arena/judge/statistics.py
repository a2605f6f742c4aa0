"""Intervals, all at 95%."""

from typing import Any

import numpy as np

Z = 1.959964
FEWEST_SEEDS = 3  # for an interval over seeds


def t_bound(count: float, level: float = 0.975) -> float:
    """Student's multiplier for the mean of so many values; NaN for fewer than two."""
    from scipy import special  # which is slow to import

    return float(special.stdtrit(count - 1, level)) if count >= 2 else np.nan


def mean_interval(values: Any) -> tuple[float, float, float]:
    """The mean and its bounds by Student's t; the bounds are NaN for a single value."""
    values = np.ravel(values).astype(float)
    mean, count = float(values.mean()), len(values)
    error = float(t_bound(count) * values.std(ddof=1) / count**0.5) if count > 1 else np.nan
    return mean, mean - error, mean + error


def wilson(score: Any, games: Any, z: float = Z) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on a share. Draws only lower the variance, so these hold for scores too."""
    centre = (score * games + z**2 / 2) / (games + z**2)
    error = z * np.sqrt(score * (1 - score) * games + z**2 / 4) / (games + z**2)
    return np.clip(centre - error, 0, 1), np.clip(centre + error, 0, 1)


def interquartile_mean(values: Any, resamples: int = 2000) -> tuple[float, float, float]:
    """The mean of the middle half, and its bounds from resampling; they are NaN for too few values."""
    from scipy.stats import trim_mean

    values = np.ravel(values).astype(float)
    middle = float(trim_mean(values, 0.25))
    if len(values) < FEWEST_SEEDS:
        return middle, np.nan, np.nan
    again = trim_mean(np.random.default_rng(0).choice(values, (resamples, len(values))), 0.25, axis=1)
    low, high = np.percentile(again, [2.5, 97.5])
    return middle, float(low), float(high)


def equality(returns: np.ndarray) -> np.ndarray:
    """1 - Gini along the last axis. Sizes stand in for the total, so that negative returns keep it within 0 to 1."""
    gaps = np.abs(returns[..., :, None] - returns[..., None, :]).sum((-1, -2))
    size = 2 * returns.shape[-1] * np.abs(returns).sum(-1)
    return 1 - gaps / np.where(size > 0, size, 1)
