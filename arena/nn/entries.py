"""Units for each entry of the arrays that run along named axes, by weights that all entries share."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from arena.games.spaces import CELL, shape_of

UNITS, MOST_LEVELS, CONVOLUTIONS = 32, 5, 2  # for each entry; flags for a count; after a board's first


class Entries(nn.Module):
    """For the arrays that have the same `axes` of the move. An entry's inputs lie along their other axes."""

    def __init__(
        self, axes: tuple[str, ...], sizes: Mapping[str, int], arrays: Mapping[str, Any], board: Sequence[int]
    ) -> None:
        super().__init__()
        self.axes, self.shape = axes, shape_of(axes, sizes)
        self._is_ordered = not (board and axes[-1] == CELL)
        inputs, places, steps = [], [], []
        for name, array in arrays.items():
            shape = shape_of(array["axes"], sizes)
            own = array["start"] + np.arange(prod(shape)).reshape(shape)
            own = np.moveaxis(own, [array["axes"].index(axis) for axis in axes], range(len(axes)))
            own = own.reshape(-1, *own.shape[len(axes) :])  # [entry, the other axes]
            for index in np.ndindex(own.shape[1:]):
                for level, step in _steps(array).items():
                    inputs.append((name, index, level))
                    places.append(own[:, *index])
                    steps.append(step)
        self.places: Tensor = nn.Buffer(torch.tensor(np.transpose(places).ravel()), persistent=False)
        self.steps: Tensor = nn.Buffer(torch.tensor(steps).float().T.contiguous(), persistent=False)
        forms = ("own", "before", "after") if self._is_ordered else ("own",)
        self.labels = [(name, index, (level, form)) for form in forms for name, index, level in inputs]
        is_a_board = board and axes == (CELL,)
        self.first = Cells(board, len(self.labels)) if is_a_board else nn.Linear(len(self.labels), UNITS)
        self.head_places = None if is_a_board else nn.Parameter(0.3 * torch.randn(prod(self.shape) * UNITS))

    def forward(self, obs: Tensor) -> Tensor:
        """[batch, entry, unit]"""
        shift, gain, low, high = self.steps
        numbers = obs.index_select(1, self.places).float().unflatten(1, (-1, len(shift)))
        numbers = ((numbers - shift) * gain).clamp_min(low).clamp_max(high)
        inputs = 2 * numbers
        if self._is_ordered:  # so each entry also hears how much lies before and after it, as lower and higher cards do
            lines = numbers.unflatten(1, (-1, self.shape[-1]))
            through = lines.cumsum(2)
            around = torch.cat([through - lines, lines.sum(2, keepdim=True) - through], 3).clamp(0, 4).flatten(1, 2)
            inputs = torch.cat([inputs, around * (1 - around / 8)], 2)
        units = self.first(inputs)
        return units if self.head_places is None else units + self.head_places.view(-1, UNITS)

    def sums(self, units: Tensor, axis: str) -> Tensor:
        """[batch, value, unit]: over the entries that have each value of the axis."""
        others = tuple(1 + at for at, own in enumerate(self.axes) if own != axis)
        if not others:
            return units
        return units.unflatten(1, self.shape).sum(others) * (self.shape[self.axes.index(axis)] / units.shape[1]) ** 0.5


def _steps(array: Mapping[str, Any]) -> dict[int, tuple[float, float, float, float]]:
    """How a number becomes inputs: each one's shift, gain and bounds.

    A count gets flags: is it at least 1, at least 2, and so on. What they cannot hold is also given, scaled.
    """
    levels = min(int(array["largest"]), MOST_LEVELS) if array["counts"] else 0
    flags = {level: (float(level), 1.0, 0.0, 1.0) for level in range(levels)}
    return flags | ({-1: (0.0, 1 / array["largest"], -4.0, 4.0)} if levels < array["largest"] else {})


class Cells(nn.Module):
    """Each cell of a board hears from those around it, and from the whole."""

    def __init__(self, board: Sequence[int], inputs: int) -> None:
        super().__init__()
        self.stem = Window(board, 5, inputs + 1)
        self.near = nn.ModuleList(Window(board, 3, UNITS) for _ in range(CONVOLUTIONS))
        self.overall = nn.ModuleList(nn.Linear(UNITS, UNITS) for _ in range(CONVOLUTIONS))

    def forward(self, inputs: Tensor) -> Tensor:
        x = self.stem(torch.cat([inputs, inputs[..., :1] * 0 + 1], 2))  # a plane of ones shows where the edge is
        for near, overall in zip(self.near, self.overall, strict=True):
            active = x.relu()
            x = x + near(active) + overall(active.sum(1, keepdim=True) / x.shape[1])
        return x


class Window(nn.Module):
    """A convolution, with its weights as a matrix. It takes and gives [batch, cell, unit]."""

    def __init__(self, board: Sequence[int], side: int, inputs: int) -> None:
        super().__init__()
        self.layer, self.board, self.side = nn.Linear(side * side * inputs, UNITS), tuple(board), side
        cells = nn.functional.pad(1 + torch.arange(prod(board)).view(*board), [side // 2] * 4)  # 0 is off the board
        self.cells: Tensor = nn.Buffer(cells.unfold(0, side, 1).unfold(1, side, 1).flatten(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if torch.overrides.has_torch_function((x,)):  # the runtimes of one file have no convolution
            windows = nn.functional.pad(x, (0, 0, 1, 0)).index_select(1, self.cells)
            return self.layer(windows.view(len(x), -1, self.layer.in_features))
        kernel = self.layer.weight.view(UNITS, self.side, self.side, -1).permute(0, 3, 1, 2)
        planes = x.unflatten(1, self.board).permute(0, 3, 1, 2)
        found = nn.functional.conv2d(planes, kernel, self.layer.bias, padding=self.side // 2)
        return found.permute(0, 2, 3, 1).flatten(1, 2)
