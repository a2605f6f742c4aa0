"""Intervals, all at 95%."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

Z = 1.959964
FEWEST_SEEDS = 3  # for an interval over seeds
BOOTSTRAP_SEEDS = 10  # with fewer, resampling gives little more than the lowest and the highest (Agarwal et al., 2021)
FEWEST_GAMES = 20  # a figure that rests on fewer is left out of curves and pictures


class Estimate(NamedTuple):
    """A figure with its interval, which is NaN where it cannot be told."""

    value: float
    low: float
    high: float

    @classmethod
    def about(cls, value: float, standard_error: float) -> "Estimate":
        return cls(float(value), float(value - Z * standard_error), float(value + Z * standard_error))

    @property
    def margin(self) -> float:
        return (self.high - self.low) / 2

    def side_of(self, level: float) -> int:
        """1 if it is clearly above, -1 if clearly below, else 0."""
        return int(self.low > level) - int(self.high < level)

    def leads(self, other: "Estimate") -> bool:
        """Whether it is clearly above another that was measured apart from it."""
        return bool(self.value - other.value > np.hypot(self.value - self.low, other.high - other.value))

    def columns(self, name: str) -> dict[str, float]:
        return dict(zip((name, f"{name}_low", f"{name}_high"), self, strict=True))

    def __format__(self, form: str) -> str:
        if np.isnan(self.margin):
            return f"{self.value:{form}} (too few games for an interval)"
        return f"{self.value:{form}}" + f" ({self.low:{form}} to {self.high:{form}})" * bool(self.margin)


def t_bound(count: float, level: float = 0.975) -> float:
    """Student's multiplier for the mean of so many values; NaN for fewer than two."""
    from scipy import special  # which is slow to import

    return float(special.stdtrit(count - 1, level)) if count >= 2 else np.nan


def mean_interval(values: Any) -> Estimate:
    """The mean and its bounds by Student's t; the bounds are NaN for a single value."""
    values = np.ravel(values).astype(float)
    mean, count = float(values.mean()) if len(values) else np.nan, len(values)
    error = float(t_bound(count) * values.std(ddof=1) / count**0.5) if count > 1 else np.nan
    return Estimate(mean, mean - error, mean + error)


def mean_of(estimates: Sequence[Estimate]) -> Estimate:
    """Of figures that were measured apart. Each counts alike."""
    values, lows, highs = np.transpose(estimates)
    mean, below, above = values.mean(), np.linalg.norm(values - lows), np.linalg.norm(highs - values)
    return Estimate(float(mean), float(mean - below / len(values)), float(mean + above / len(values)))


def wilson(score: Any, games: Any, z: float = Z) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on a share. Draws only lower the variance, so these hold for scores too."""
    centre = (score * games + z**2 / 2) / (games + z**2)
    error = z * np.sqrt(score * (1 - score) * games + z**2 / 4) / (games + z**2)
    return np.clip(centre - error, 0, 1), np.clip(centre + error, 0, 1)


def share_interval(share: float, games: float, z: float = Z) -> Estimate:
    return Estimate(float(share), *map(float, wilson(share, games, z)))


def interquartile_mean(values: Any, resamples: int = 2000) -> Estimate:
    """The mean of the middle half. Its bounds are by resampling, or for a few values as wide as their mean's."""
    from scipy.stats import trim_mean

    values = np.ravel(values).astype(float)
    middle = float(trim_mean(values, 0.25))
    if len(values) < FEWEST_SEEDS:
        return Estimate(middle, np.nan, np.nan)
    if len(values) < BOOTSTRAP_SEEDS:
        margin = mean_interval(values).margin
        return Estimate(middle, middle - margin, middle + margin)
    again = trim_mean(np.random.default_rng(0).choice(values, (resamples, len(values))), 0.25, axis=1)
    low, high = np.percentile(again, [2.5, 97.5])
    return Estimate(middle, float(low), float(high))


def equality(returns: np.ndarray) -> np.ndarray:
    """1 - Gini along the last axis. Sizes stand in for the total, so that negative returns keep it within 0 to 1."""
    gaps = np.abs(returns[..., :, None] - returns[..., None, :]).sum((-1, -2))
    size = 2 * returns.shape[-1] * np.abs(returns).sum(-1)
    return 1 - gaps / np.where(size > 0, size, 1)
