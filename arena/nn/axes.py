"""Layers in which a move reads the entries of the observation that its parts name, by weights that all moves share.

A dense layer learns each move apart. Here, what one tile does in one row is learnt for every source, colour and row.
"""

import os
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from arena.games.spaces import CELL

X = dict(one.split("=") for one in os.environ.get("X", "").split())
UNITS, MOST_LEVELS = int(X.get("u", 32)), 5  # for each entry; flags for a count
BY_AXES, BY_MOVE = (
    3.0,
    float(X.get("dense", 0.25)),
)  # the scales of these layers' logits, and of the dense ones beside them


class Entries(nn.Module):
    """Units for each entry of the arrays that run along the same `axes`. Their other axes are the entry's inputs."""

    places: Tensor
    steps: Tensor
    ordered: Tensor

    def __init__(self, axes: tuple[str, ...], sizes: Mapping[str, int], arrays: Mapping[str, Any]) -> None:
        super().__init__()
        self.axes, self.shape = axes, [sizes[axis] for axis in axes]
        self.labels: list[tuple[Any, ...]] = []  # of the inputs
        places, steps = [], []
        for name, array in arrays.items():
            shape = [sizes.get(axis, axis) for axis in array["axes"]]
            own = array["start"] + np.arange(prod(shape)).reshape(shape)
            own = np.moveaxis(own, [array["axes"].index(axis) for axis in axes], range(len(axes)))
            for index in np.ndindex(own.shape[len(axes) :]):
                # A count gets flags: is it at least 1, at least 2, and so on. Anything else is only scaled.
                levels = min(int(array["largest"]), MOST_LEVELS) if array["counts"] else 0
                inputs = {level: (level, 1, 0, 1) for level in range(levels)}
                inputs |= {-1: (0, 1 / array["largest"], -4, 4)} if levels < array["largest"] else {}
                self.labels += [(name, index, level) for level in inputs]
                places += [own[(..., *index)].ravel()] * len(inputs)
                steps += inputs.values()
        self.register_buffer("places", torch.tensor(np.array(places).T.ravel()), persistent=False)
        self.register_buffer("steps", torch.tensor(steps).float().T.contiguous(), persistent=False)
        self.order = axes[-1] != CELL and X.get("order", "1") == "1"
        size = self.shape[-1]
        self.register_buffer(
            "ordered", torch.cat([torch.ones(size, size).tril(-1), torch.ones(size, size).triu(1)]), persistent=False
        )
        forms = ("own", "before", "after") if self.order else ("own",)
        self.labels = [(name, index, (level, form)) for form in forms for name, index, level in self.labels]
        self.inputs = len(self.labels)
        self.first = nn.Linear(self.inputs, UNITS) if axes != (CELL,) else None
        self.head_places = nn.Parameter(0.3 * torch.randn(prod(self.shape) * UNITS))

    def read(self, obs: Tensor) -> Tensor:
        """[batch, entry, input]"""
        shift, gain, low, high = self.steps
        numbers = obs.index_select(1, self.places).float().unflatten(1, (-1, len(shift)))
        numbers = ((numbers - shift) * gain).clamp_min(low).clamp_max(high)
        if not self.order:
            return 2 * numbers
        # An axis has an order, so each entry also hears what lies before and after it.
        lines = numbers.unflatten(1, (-1, self.shape[-1]))
        after = lines.sum(2, keepdim=True) - (through := lines.cumsum(2))
        around = torch.cat([through - lines, after], 3).clamp(0, 4)
        return torch.cat([2 * lines, around * (1 - around / 8)], 3).flatten(1, 2)

    def forward(self, obs: Tensor) -> Tensor:
        """[batch, entry, unit]"""
        assert self.first
        return self.first(self.read(obs)) + self.head_places.view(-1, UNITS)

    def sums(self, units: Tensor, axis: str) -> Tensor:
        """[batch, value, unit]: over the entries that have each value of the axis."""
        others = tuple(1 + at for at, own in enumerate(self.axes) if own != axis)
        if not others:
            return units
        return units.unflatten(1, self.shape).sum(others) * (self.shape[self.axes.index(axis)] / units.shape[1]) ** 0.5


class Window(nn.Module):
    """A convolution over a board's cells, with its weights as a matrix. It takes and gives [batch, cell, unit]."""

    cells: Tensor

    def __init__(self, board: Sequence[int], side: int, inputs: int) -> None:
        super().__init__()
        self.layer = nn.Linear(side * side * inputs, UNITS)
        self.board, self.side = tuple(board), side
        cells = nn.functional.pad(1 + torch.arange(prod(board)).view(*board), [side // 2] * 4)  # 0 is off the board
        self.register_buffer("cells", cells.unfold(0, side, 1).unfold(1, side, 1).flatten(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if torch.overrides.has_torch_function((x,)) or (
            X.get("gather") and not x.requires_grad
        ):  # an export is tracing it, and has no convolutions
            windows = nn.functional.pad(x, (0, 0, 1, 0)).index_select(1, self.cells)
            return self.layer(windows.view(len(x), -1, self.layer.in_features))
        kernel = self.layer.weight.view(UNITS, self.side, self.side, -1).permute(0, 3, 1, 2)
        planes = x.unflatten(1, self.board).permute(0, 3, 1, 2)
        return (
            nn.functional.conv2d(planes, kernel, self.layer.bias, padding=self.side // 2)
            .permute(0, 2, 3, 1)
            .flatten(1, 2)
        )


class Cells(nn.Module):
    """Units for each cell of a board, from those around it and from the whole."""

    def __init__(self, board: Sequence[int], inputs: int, depth: int) -> None:
        super().__init__()
        self.stem = Window(board, 5, inputs + 1)
        self.near = nn.ModuleList(Window(board, 3, UNITS) for _ in range(depth))
        self.overall = nn.ModuleList(nn.Linear(UNITS, UNITS) for _ in range(depth))

    def forward(self, inputs: Tensor) -> Tensor:
        x = self.stem(torch.cat([inputs, inputs[..., :1] * 0 + 1], 2))  # a plane of ones shows where the edge is
        for near, overall in zip(self.near, self.overall, strict=True):
            active = x.relu()
            x = x + near(active) + overall(active.sum(1, keepdim=True) / x.shape[1])
        return x


class AxisLayers(nn.Module):
    """They stand beside a dense network: `forward` adds to its first layer, and `logits` to its outputs."""

    picks: Tensor
    kinds: Tensor

    def __init__(self, axes: Mapping[str, Any], board: Sequence[int], width: int) -> None:
        super().__init__()
        sizes, move = axes["sizes"], axes["move"]
        grouped: dict[tuple[str, ...], dict[str, Any]] = {}
        for name, array in axes["arrays"].items():
            if shared := tuple(axis for axis in dict.fromkeys(move) if isinstance(axis, str) and axis in array["axes"]):
                grouped.setdefault(shared, {})[name] = array
        self.groups: Any = nn.ModuleList(Entries(shared, sizes, arrays) for shared, arrays in grouped.items())
        self.cells = None
        for group in self.groups:
            if group.axes == (CELL,) and board:
                self.cells = Cells(board, group.inputs, int(X.get("d", 2)))
            elif not group.first:
                group.first = nn.Linear(group.inputs, UNITS)
        self.read_axes = list(dict.fromkeys(axis for shared in grouped for axis in shared))
        heard = [sum(axis in shared for shared in grouped) for axis in self.read_axes]
        self.by_axis = nn.ModuleList(nn.Linear(count * UNITS, UNITS) for count in heard)
        self.norms = nn.ModuleList(nn.LayerNorm(UNITS) for _ in heard)
        self.summary, self.context = nn.Linear(len(heard) * UNITS, width), nn.Linear(width, UNITS)

        # A move adds up rows of one table: the context, a value for each of its parts, and the entries that they name.
        shape = [sizes.get(axis, axis) for axis in move]
        values = np.indices(shape).reshape(len(move), -1)  # [part, move]
        self.parts = [self.read_axes.index(axis) for axis in move if axis in self.read_axes]
        self.by_part = nn.ModuleList(nn.Linear(UNITS, UNITS) for _ in self.parts)
        tables = [(1, 0 * values[0])]
        tables += [(shape[at], values[at]) for at, axis in enumerate(move) if axis in self.read_axes]
        for group in (group for group in self.groups if len(group.axes) > 1):
            named = [values[move.index(axis)] for axis in group.axes]
            tables.append((prod(group.shape), np.ravel_multi_index(named, group.shape)))
        starts = np.cumsum([0, *(size for size, _ in tables)])
        picks = np.stack([start + rows for start, (_, rows) in zip(starts, tables, strict=False)], 1)
        self.register_buffer("picks", torch.tensor(picks), persistent=False)  # [move, row]
        # Parts that name no entry, and the step from one cell to another, choose the weights that read the sum.
        unread = [values[at] for at, axis in enumerate(move) if axis not in self.read_axes]
        if board and move.count(CELL) == 2:
            start, end = (values[at] for at, axis in enumerate(move) if axis == CELL)
            unread += [end // board[1] - start // board[1], end % board[1] - start % board[1]]
        kinds = np.unique([0 * values[0], *unread], axis=1, return_inverse=True)[1].ravel()
        self.register_buffer("kinds", torch.tensor(kinds), persistent=False)
        self.pair = nn.Linear(UNITS, 32) if X.get("pair") else None
        self.head = nn.Parameter(0.01 * torch.randn(UNITS) / UNITS**0.5)
        self.head_kinds = nn.Parameter(torch.zeros((kinds.max() + 1) * UNITS))

    def forward(self, obs: Tensor) -> tuple[list[Tensor], Tensor]:
        """What `logits` reads, and what to add to the first layer."""
        units = [self.cells(group.read(obs)) if self.cells and not group.first else group(obs) for group in self.groups]
        active = [own.relu() for own in units]
        # Every value of an axis sums up the entries that have it.
        values = []
        for axis, layer, norm in zip(self.read_axes, self.by_axis, self.norms, strict=True):
            sums = [group.sums(own, axis) for group, own in zip(self.groups, active, strict=True) if axis in group.axes]
            values.append(norm(layer(torch.cat(sums, 2))).relu())
        tables = [layer(values[axis]) for axis, layer in zip(self.parts, self.by_part, strict=True)]
        tables += [own for group, own in zip(self.groups, units, strict=True) if len(group.axes) > 1]
        if self.pair:
            tables.append(self.pair(values[0]))
        return tables, self.summary(torch.cat([own.sum(1) / own.shape[1] for own in values], 1))

    def added_to(self, outputs: Tensor, options: int, *inputs: Any) -> Tensor:
        """The dense network's outputs with these `logits`, which every option of a mixture shares."""
        logits, each = self.logits(*inputs), outputs.unflatten(1, (options, -1))
        moves = BY_MOVE * each[..., : logits.shape[1]] + logits[:, None]
        return (torch.cat([moves, each[..., logits.shape[1] :]], 2) if each.shape != moves.shape else moves).flatten(1)

    def logits(self, tables: list[Tensor], features: Tensor, legal: Tensor | None) -> Tensor:
        """[batch, move], given the dense network's last layer. On a CPU only the `legal` moves are worked out."""
        pairs, tables = (tables[-1], tables[:-1]) if self.pair else (None, tables)
        table = torch.cat([self.context(features)[:, None], *tables], 1)
        heads = BY_AXES * (self.head + self.head_kinds.view(-1, UNITS))
        is_traced = torch.compiler.is_compiling() or torch.overrides.has_torch_function((table,))
        if legal is None or is_traced or not table.is_cpu:
            hidden = sum(table.index_select(1, rows) for rows in self.picks.T)
            return (torch.relu(hidden) * heads.index_select(0, self.kinds)).sum(2)
        rows, moves = map(
            torch.from_numpy, np.divmod(np.flatnonzero(legal[:, : len(self.picks)].numpy()), len(self.picks))
        )
        picks = self.picks[moves] + table.shape[1] * rows[:, None]
        hidden = _Bags.apply(table.flatten(0, 1), picks).relu_()
        scores = hidden @ heads[0] if len(heads) == 1 else (hidden * heads.index_select(0, self.kinds[moves])).sum(1)
        out = table.new_zeros(len(table), len(self.picks)).index_put_((rows, moves), scores)
        if self.pair:
            a, b = pairs.split(16, 2)
            out = out + (a @ b.mT).flatten(1) / 8
        return out


class _Bags(torch.autograd.Function):
    """The sum of the table's rows that each row of `picks` names. `embedding_bag`'s own gradient is far slower."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, picks: Tensor) -> Tensor:
        ctx.picks, ctx.rows = picks, len(table)
        return nn.functional.embedding_bag(picks, table.detach(), mode="sum")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        from scipy.sparse import csc_array

        count, each = ctx.picks.shape
        picked = np.ones(count * each, np.float32), ctx.picks.numpy().ravel(), np.arange(0, count * each + 1, each)
        return torch.from_numpy(csc_array(picked, (ctx.rows, count)) @ gradient.numpy()), None
