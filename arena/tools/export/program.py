"""A list of steps over flat arrays, as the two small runtimes follow it, and its constants as they are stored."""

import base64
from typing import Any, NamedTuple

import numpy as np


class Grid(NamedTuple):
    """Numbers as whole `steps` above the `least`."""

    steps: np.ndarray
    bits: int
    least: float = 0
    step: float = 1

    def values(self) -> np.ndarray:
        return (self.least + self.step * self.steps).astype(np.float32)


class Array(NamedTuple):
    name: str
    size: int


class Program:
    """`steps` are in lists by name, of which the last is being written."""

    def __init__(self) -> None:
        self.steps: dict[str, list[str]] = {}
        self.constants: dict[str, list[Any]] = {}  # count, bits, least, step and text
        self._names: dict[tuple, str] = {}

    def constant(self, values: Any, name: str = "") -> Array:
        """Whole numbers take as few bits as they need."""
        grid = values if isinstance(values, Grid) else None
        values = np.asarray(grid.steps if grid else values, "<f4").ravel()
        if not grid and (values == values.round()).all() and np.ptp(values) < 2**24:
            grid = Grid(values - values.min(), max(int(np.ptp(values)).bit_length(), 1), int(values.min()))
        stored: tuple = len(values), 32, 0, 1, values.tobytes()
        if grid:
            digits = grid.steps.astype(np.int64).reshape(-1, 1) >> np.arange(grid.bits)[::-1] & 1
            stored = len(values), grid.bits, grid.least, grid.step, np.packbits(digits).tobytes()
        if stored not in self._names:
            self._names[stored] = name = name or f"c{len(self.constants)}"
            self.constants[name] = [*stored[:4], base64.b64encode(stored[4]).decode()]
        return Array(self._names[stored], len(values))

    def step(self, operation: str, size: int, *inputs: Array | int, name: str = "") -> Array:
        name = name or f"x{sum(map(len, self.steps.values()))}"
        words = [one.name if isinstance(one, Array) else str(one) for one in inputs]
        list(self.steps.values())[-1].append(" ".join([name, "=", operation, *words]))
        return Array(name, size)

    def take(self, x: Array, places: Any) -> Array:
        """A place of -1 gives 0."""
        places = np.asarray(places, int).ravel()
        if places[0] >= 0 and (np.diff(places) == 1).all():
            return x if len(places) == x.size else self.step("slice", len(places), x, places[0], places[-1] + 1)
        if (places < 0).any():
            x, places = self.join(x, self.constant(0)), np.where(places < 0, x.size, places)
        return self.step("take", len(places), x, self.constant(places))

    def join(self, *xs: Array) -> Array:
        return xs[0] if len(xs) == 1 else self.step("join", sum(x.size for x in xs), *xs)
