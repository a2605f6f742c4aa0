"""Inputs that are worked out from an observation, where a network would be slow to find them by itself."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from arena.games import GameSpec
from arena.games.layout import Layout
from arena.games.spaces import MOST_EXACT

REACH, MOST_LATEST = 4, 3  # cells to each side of a marker, and cards
MOST_DIGIT_FLAGS = 1024


class Features(nn.Module):
    """All that the game's description calls for, `size` numbers in all."""

    def __init__(self, spec: GameSpec) -> None:
        super().__init__()
        self.counts = Counts(spec.counts) if spec.counts else None
        self.latest = LatestCards(spec.num_seats, *spec.played_cards) if spec.played_cards else None
        self.around = Around(spec.layout.grid_shape, spec.markers) if spec.markers else None
        self.digits = Digits(flags) if (flags := _digit_flags(spec.layout)) else None
        self.size = sum(part.size for part in (self.counts, self.latest, self.digits, self.around) if part)

    def forward(self, vector: Tensor, grid: Tensor | None, scaled_grid: Tensor | None) -> list[Tensor]:
        found = [part(vector) for part in (self.counts, self.latest, self.digits) if part]
        return [*found, self.around(grid, scaled_grid)] if self.around else found

    def turned(self, entries: np.ndarray, actions: np.ndarray) -> np.ndarray | None:
        """How a symmetry rearranges the vector and then these, given what it does to the vector and to the actions.

        None if one of them has no twin. Any that come after those listed stay in place.
        """
        counts, latest = self.counts, self.latest
        flags = list(zip(counts.places.tolist(), counts.values.tolist(), strict=True)) if counts else []
        numbers = {flag: len(entries) + number for number, flag in enumerate(flags)}
        order = [*entries, *(numbers.get((entries[place], value), -1) for place, value in flags)]
        if -1 in order or self.around or self.digits or (latest and actions[: latest.cards].max() >= latest.cards):
            return None
        for _ in range(latest.kept + 1) if latest else ():
            order += list(len(order) + actions[: latest.cards])  # type: ignore[union-attr]
        return np.array(order, np.int64)


class Counts(nn.Module):
    """A flag for each value of each entry that counts something. In a game, five seeds are not almost six."""

    def __init__(self, counts: Sequence[Sequence[float]]) -> None:
        super().__init__()
        flags = [(place, least + n * step, step) for place, least, step, many in counts for n in range(int(many))]
        places, values, steps = torch.tensor(flags).T
        self.places: Tensor = nn.Buffer(places.long().contiguous(), persistent=False)
        self.values: Tensor = nn.Buffer(values.contiguous(), persistent=False)
        self.steps: Tensor = nn.Buffer(steps.contiguous(), persistent=False)
        self.size = len(flags)

    def forward(self, vector: Tensor) -> Tensor:
        distances = (vector.index_select(1, self.places) - self.values) / self.steps
        return (1 - distances.abs()).relu()


class Digits(nn.Module):
    """A flag for each value of each decimal digit, for observed choices that are too many to have a flag each."""

    def __init__(self, flags: Sequence[Sequence[int]]) -> None:
        super().__init__()
        places, starts, units, digits = torch.tensor(flags).T
        self.places: Tensor = nn.Buffer(places.contiguous(), persistent=False)
        self.starts: Tensor = nn.Buffer(starts.float(), persistent=False)
        self.units: Tensor = nn.Buffer(units.float(), persistent=False)
        self.tens: Tensor = nn.Buffer((10 * units).float(), persistent=False)
        self.values: Tensor = nn.Buffer((digits * units).float(), persistent=False)
        self.size = len(flags)

    def forward(self, vector: Tensor) -> Tensor:
        numbers = vector.index_select(1, self.places) - self.starts
        return (numbers % self.tens - numbers % self.units == self.values).float()


def _digit_flags(layout: Layout) -> list[tuple[int, int, int, int]]:
    """Each one's place in the vector, that entry's least value, a power of ten and a digit."""
    entries = set()
    for parts in layout.parts:
        first = 0
        for part in parts[bool(layout.grid_shape) :]:
            entries |= set(enumerate(zip(*part.get("digits", ()), strict=True), first))
            first += part["size"]
    flags = [
        (place, start, unit, digit)
        for place, (start, count) in sorted(entries)
        for unit in (10**power for power in range(len(str(min(count, MOST_EXACT) - 1))))
        for digit in range(min(10, (count - 1) // unit + 1))
    ]
    return flags if len(flags) <= MOST_DIGIT_FLAGS else []


class LatestCards(nn.Module):
    """From a record of the cards played, with a row of flags for each: the last few, all of them, and how many.

    The trick on the table is then always in the same place, wherever the record has got to.
    """

    def __init__(self, seats: int, first: int, rows: int, cards: int) -> None:
        super().__init__()
        self.first, self.rows, self.cards, self.seats = first, rows, cards, seats
        self.kept, self.numbers = min(seats - 1, MOST_LATEST), min(rows, cards) + 1
        self.size = (self.kept + 1) * cards + self.numbers + seats

    def forward(self, vector: Tensor) -> Tensor:
        record = vector[:, self.first : self.first + self.rows * self.cards].unflatten(1, (self.rows, self.cards))
        ages = record.sum(2).flip(1).cumsum(1).flip(1)  # 1 in the last row that holds a card
        picks = torch.stack([*(ages == age + 1 for age in range(self.kept)), ages > 0], 1).float()
        played, numbers = ages[:, :1], torch.arange(max(self.numbers, self.seats), device=vector.device)
        flags = torch.cat([played == numbers[: self.numbers], played % self.seats == numbers[: self.seats]], 1)
        return torch.cat([(picks @ record).flatten(1), flags.float()], 1)


class Around(nn.Module):
    """The cells around each of a board's markers, such as a snake's head, with a flag for those that are off it.

    What lies next to a piece is then learnt once, and not again for every place where the piece can stand.
    """

    def __init__(self, shape: Sequence[int], markers: Sequence[int]) -> None:
        super().__init__()
        (height, width, channels), side = shape, 2 * REACH + 1
        self.markers: Tensor = nn.Buffer(torch.tensor(markers), persistent=False)
        cells = nn.functional.pad(torch.arange(height * width).view(height, width), [REACH] * 4, value=-1)
        cells = cells.unfold(0, side, 1).unfold(1, side, 1).reshape(height * width, -1)
        self.cells: Tensor = nn.Buffer(cells + 1, persistent=False)  # by the marker's cell; 0 is off the board
        self.size = len(markers) * side**2 * (channels + 1)

    def forward(self, raw: Tensor, scaled: Tensor) -> Tensor:
        rows = nn.functional.pad(scaled.flatten(1, 2), (1, 0, 1, 0))  # [batch, cell, channel], after those for "off"
        rows[:, 0, 0] = 1
        cells = self.cells[raw.flatten(1, 2).index_select(2, self.markers).argmax(1)].flatten(1)
        return rows.gather(1, cells[..., None].expand(-1, -1, rows.shape[2])).flatten(1)
