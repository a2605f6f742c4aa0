"""Bringing numbers that single precision cannot learn from into its range."""

from collections import defaultdict

import numpy as np

from arena.games.layout import Layout
from arena.games.survey import Survey


def reward_gain(survey: Survey) -> float:
    """A power of ten to multiply rewards by. Scripts standardise returns, so only extremes need one."""
    largest = max(np.abs(turn.rewards).max() for episode in survey.episodes for turn in episode.turns)
    return 10.0 ** -round(np.log10(largest)) if largest > 1e9 or 0 < largest < 1e-7 else 1.0


def rescale_observations(layout: Layout, survey: Survey) -> None:
    """Give a `shift` and a `gain` to each part that has numbers which are tiny, huge, or vary far from zero."""
    pooled: dict[str, list[np.ndarray]] = defaultdict(list)  # seats that see alike share a network, and so a scale
    for (seat, index), samples in survey.first_samples.items():
        pooled[str(layout.parts[seat][index])] += samples
    for part in [part for parts in layout.parts for part in parts if part["dtype"] not in ("uint8", "int8", "bool")]:
        if samples := pooled.get(str(part), []):
            values = np.array(samples, float).reshape(len(samples), -1)
            size, spread = np.abs(values).max(0), values.std(0)
            tiny = (size < 1e-5) & (size > 1e-14 * size.max())  # anything smaller is a zero's rounding error
            offset = (size > 100) & (size > 1e4 * spread) & (np.ptp(values, axis=0) > 0)
            if (odd := tiny | offset | (size > 1e9)).any():
                unit = np.where(offset, spread, np.where(odd, size, 1))
                part["shift"], part["gain"] = (values.mean(0) * offset).tolist(), (1 / unit).tolist()


def largest_observation(survey: Survey) -> float:
    return max((float(np.abs(samples).max()) for samples in survey.samples.values()), default=0)
