"""What a game's numbers are like: which count things, which mark a piece, and which are too extreme to learn from."""

from collections import defaultdict

import numpy as np

from arena.games.examining.survey import Survey
from arena.games.layout import Layout
from arena.games.spaces import MOST_EXACT

MOST_LEVELS, MOST_COUNTED = 32, 1024  # for one entry, and for all
FEWEST_PLACES, MOST_MARKERS, MOST_PLANES = 8, 2, 16


def reward_gain(survey: Survey) -> float:
    """A power of ten to multiply rewards by. Scripts standardise returns, so only extremes need one."""
    largest = max(np.abs(turn.rewards).max() for turn in survey.turns)
    return 10.0 ** -round(np.log10(largest)) if largest > 1e9 or 0 < largest < 1e-7 else 1.0


def rescale_observations(layout: Layout, survey: Survey) -> None:
    """Give a `shift` and a `gain` to each part that has numbers which are tiny, huge, or vary far from zero."""
    pooled: dict[str, list[np.ndarray]] = defaultdict(list)  # seats that see alike share a network, and so a scale
    for (seat, index), samples in survey.first_samples.items():
        pooled[str(layout.parts[seat][index])] += samples
    for part in [part for parts in layout.parts for part in parts if part["dtype"] not in ("uint8", "int8", "bool")]:
        if (samples := pooled.get(str(part), [])) and ("digits" not in part or np.abs(samples).max() > MOST_EXACT):
            values = np.array(samples, float).reshape(len(samples), -1)
            size, spread = np.abs(values).max(0), values.std(0)
            tiny = (size < 1e-5) & (size > 1e-14 * size.max())  # anything smaller is a zero's rounding error
            offset = (size > 100) & (size > 1e4 * spread) & (np.ptp(values, axis=0) > 0)
            if (odd := tiny | offset | (size > 1e9)).any():
                unit = np.where(offset, spread, np.where(odd, size, 1))
                part["shift"], part["gain"] = (values.mean(0) * offset).tolist(), (1 / unit).tolist()


def find_counts(layout: Layout, survey: Survey) -> list[list[float]]:
    """The vector's entries that move in even steps: each one's place, least value, step and number of values."""
    counts, first = [], 0
    for index, part in list(enumerate(layout.parts[0]))[bool(layout.grid_shape) :]:
        alike = [seat for seat, parts in enumerate(layout.parts) if parts == layout.parts[0] and "gain" not in part]
        samples = [sample.ravel() for seat in alike for sample in survey.samples.get((seat, index), ())]
        for place, column in enumerate(np.array(samples, float).T, first):
            if len(values := np.unique(column)) > 2:
                step = np.diff(values).min()
                levels = (values - values[0]) / step
                if levels[-1] < 4 * MOST_LEVELS and np.allclose(levels, levels.round(), atol=0.02):
                    counts.append([place, float(values[0]), float(step), min(round(levels[-1]) + 1, MOST_LEVELS)])
        first += part["size"]
    return counts if sum(many for *_, many in counts) <= MOST_COUNTED else []


def find_markers(layout: Layout, survey: Survey) -> list[int]:
    """The first planes of a board in which exactly one cell is set at all times, and not always the same few."""
    if layout.kind != "board" or any(parts != layout.parts[0] for parts in layout.parts):
        return []
    part, seats = layout.parts[0][0], range(len(layout.parts))
    grids = np.array([sample for seat in seats for sample in survey.samples.get((seat, 0), ())])
    grids = grids.reshape(-1, *part["view"])
    grids = grids.transpose(0, 2, 3, 1) if part["channels_first"] else grids
    lone = ((grids > 0).sum((1, 2)) == 1).all(0) & ((grids > 0).any(0).sum((0, 1)) >= FEWEST_PLACES)
    return np.flatnonzero(lone)[:MOST_MARKERS].tolist() if grids.shape[3] <= MOST_PLANES else []
