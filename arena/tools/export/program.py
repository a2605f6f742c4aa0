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
    """`steps` are in lists by name, of which the last that was begun is being written."""

    def __init__(self) -> None:
        self.steps: dict[str, list[str]] = {}
        self.constants: dict[str, list[Any]] = {}  # count, bits, least, step and text
        self._names: dict[tuple, str] = {}

    def begin(self, name: str) -> None:
        self._lines = self.steps[name] = []

    def constant(self, values: Any, name: str = "") -> Array:
        """Whole numbers take as few bits as they need."""
        grid = values if isinstance(values, Grid) else None
        values = np.asarray(grid.steps if grid else values, "<f4").ravel()
        if not grid and len(values) and (values == values.round()).all() and np.ptp(values) < 2**24:
            grid = Grid(values - values.min(), max(int(np.ptp(values)).bit_length(), 1), int(values.min()))
        stored = len(values), 32, 0, 1, values.tobytes()
        if grid:
            digits = grid.steps.astype(np.int64).reshape(-1, 1) >> np.arange(grid.bits)[::-1] & 1
            stored = len(values), grid.bits, grid.least, grid.step, np.packbits(digits).tobytes()  # type: ignore[assignment]
        if stored not in self._names:
            self._names[stored] = name = name or f"c{len(self.constants)}"
            self.constants[name] = [*stored[:4], base64.b64encode(stored[4]).decode()]
        return Array(self._names[stored], len(values))

    def step(self, operation: str, size: int, *inputs: Array | int, name: str = "") -> Array:
        name = name or f"x{sum(map(len, self.steps.values()))}"
        words = [one.name if isinstance(one, Array) else str(one) for one in inputs]
        self._lines.append(" ".join([name, "=", operation, *words]))
        return Array(name, size)

    def name(self, x: Array, name: str) -> Array:
        return self.step("join", x.size, x, name=name)

    def paired(self, operation: str, x: Array, *others: Any) -> Array:
        """With each of these arrays or constants in turn, which repeat until they are as long."""
        for other in others:
            other = other if isinstance(other, Array) else self.constant(other)
            assert x.size % other.size == 0
            x = self.step(operation, x.size, x, other)
        return x

    def add(self, x: Array, *others: Any) -> Array:
        return self.paired("add", x, *others)

    def times(self, x: Array, *others: Any) -> Array:
        return self.paired("times", x, *others)

    def relu(self, x: Array) -> Array:
        return self.paired("max", x, 0)

    def clamp(self, x: Array, low: float, high: float) -> Array:
        return self.paired("min", self.paired("max", x, low), high)

    def sigmoid(self, x: Array) -> Array:
        return self.times(self.add(self.step("tanh", x.size, self.times(x, 0.5)), 1), 0.5)

    def matmul(self, a: Any, b: Any, inner: int) -> Array:
        """`a` has rows of `inner` numbers, and `b` has so many rows."""
        a, b = (one if isinstance(one, Array) else self.constant(one) for one in (a, b))
        return self.step("matmul", a.size * b.size // inner**2, a, b, inner)

    def sum_rows(self, x: Array, rows: int) -> Array:
        return self.matmul(np.ones(rows), x, rows)

    def sum_columns(self, x: Array, columns: int) -> Array:
        return self.matmul(x, np.ones(columns), columns)

    def spread(self, x: Array, columns: int) -> Array:
        """Each number becomes a row of so many."""
        return self.matmul(x, np.ones(columns), 1)

    def slice(self, x: Array, start: int, stop: int) -> Array:
        return x if (start, stop) == (0, x.size) else self.step("slice", stop - start, x, start, stop)

    def take(self, x: Array, places: Any) -> Array:
        """A place of -1 gives 0."""
        if not isinstance(places, Array):
            places = np.asarray(places, int).ravel()
            if places[0] >= 0 and (np.diff(places) == 1).all():
                return self.slice(x, places[0], places[-1] + 1)
            if (places < 0).any():
                x, places = self.join(x, self.constant(0)), np.where(places < 0, x.size, places)
            places = self.constant(places)
        return self.step("take", places.size, x, places)

    def join(self, *xs: Array) -> Array:
        xs = tuple(x for x in xs if x.size) or xs[:1]
        return xs[0] if len(xs) == 1 else self.step("join", sum(x.size for x in xs), *xs)

    def beside(self, rows: int, *xs: Array) -> Array:
        """Tables of so many rows, side by side."""
        starts = np.cumsum([0, *(x.size for x in xs)])
        places = [start + np.arange(x.size).reshape(rows, -1) for start, x in zip(starts, xs, strict=False)]
        return self.take(self.join(*xs), np.hstack(places))

    def transpose(self, x: Array, rows: int) -> Array:
        return self.take(x, np.arange(x.size).reshape(rows, -1).T)
