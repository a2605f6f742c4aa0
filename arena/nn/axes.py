"""Layers in which a move reads the entries of the observation that its parts name, by weights that all moves share.

A dense layer learns each move apart. Here, what one tile does in one row is learnt for every source, colour and row.
"""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from arena.games.spaces import CELL, shape_of
from arena.nn.entries import UNITS, Entries

SHARED, DENSE = 3.0, 0.25  # the scales of these layers' logits, and of the dense ones beside them


class AxisLayers(nn.Module):
    """They stand beside a dense network: `forward` adds to its first layer, and `added_to` to its outputs."""

    def __init__(self, axes: Mapping[str, Any], board: Sequence[int], width: int) -> None:
        super().__init__()
        sizes, move = axes["sizes"], axes["move"]
        grouped: dict[tuple[str, ...], dict[str, Any]] = {}
        for name, array in axes["arrays"].items():
            if shared := tuple(axis for axis in dict.fromkeys(move) if isinstance(axis, str) and axis in array["axes"]):
                grouped.setdefault(shared, {})[name] = array
        self.groups: Any = nn.ModuleList(Entries(shared, sizes, arrays, board) for shared, arrays in grouped.items())
        self._axes = list(dict.fromkeys(axis for shared in grouped for axis in shared))  # those that any array has
        heard = [sum(axis in shared for shared in grouped) for axis in self._axes]
        self.by_axis = nn.ModuleList(nn.Sequential(nn.Linear(n * UNITS, UNITS), nn.LayerNorm(UNITS)) for n in heard)
        self._parts = [axis for axis in move if axis in self._axes]
        self.by_part = nn.ModuleList(nn.Linear(UNITS, UNITS) for _ in self._parts)
        self.summary, self.context = nn.Linear(len(heard) * UNITS, width), nn.Linear(width, UNITS)

        # A move adds up rows of one table: the context, a value for each of its parts, and the entries that they name.
        values = np.indices(shape_of(move, sizes)).reshape(len(move), -1)  # [part, move]
        tables = [(1, 0 * values[0])]  # each one's length, and the row that each move picks
        tables += [(sizes[axis], values[at]) for at, axis in enumerate(move) if axis in self._axes]
        for shared in (shared for shared in grouped if len(shared) > 1):
            named, shape = [values[move.index(axis)] for axis in shared], shape_of(shared, sizes)
            tables.append((prod(shape), np.ravel_multi_index(named, shape)))
        starts = np.cumsum([0, *(length for length, _ in tables[:-1])])
        picks = np.transpose([rows for _, rows in tables]) + starts
        self.picks: Tensor = nn.Buffer(torch.tensor(picks), persistent=False)

        # Parts that name no entry, and the step from one cell to another, choose the weights that read that sum.
        unread = [values[at] for at, axis in enumerate(move) if axis not in self._axes]
        if board and move.count(CELL) == 2:
            start, end = (values[at] for at, axis in enumerate(move) if axis == CELL)
            unread += [end // board[1] - start // board[1], end % board[1] - start % board[1]]
        kinds = np.unique([0 * values[0], *unread], axis=1, return_inverse=True)[1].ravel()
        self.kinds: Tensor = nn.Buffer(torch.tensor(kinds), persistent=False)
        self.head = nn.Parameter(0.01 * torch.randn(UNITS) / UNITS**0.5)
        self.head_kinds = nn.Parameter(torch.zeros((kinds.max() + 1) * UNITS))

    def forward(self, obs: Tensor) -> tuple[list[Tensor], Tensor]:
        """The tables that moves read, and what to add to the first layer."""
        units = {group: group(obs) for group in self.groups}
        active = {group: own.relu() for group, own in units.items()}
        values = {}  # every value of an axis sums up the entries that have it
        for axis, layer in zip(self._axes, self.by_axis, strict=True):
            sums = [group.sums(own, axis) for group, own in active.items() if axis in group.axes]
            values[axis] = layer(torch.cat(sums, 2)).relu()
        tables = [layer(values[axis]) for axis, layer in zip(self._parts, self.by_part, strict=True)]
        tables += [own for group, own in units.items() if len(group.axes) > 1]
        return tables, self.summary(torch.cat([own.sum(1) / own.shape[1] for own in values.values()], 1))

    def added_to(
        self, outputs: Tensor, options: int, tables: list[Tensor], features: Tensor, legal: Tensor | None
    ) -> Tensor:
        """The dense network's `outputs`, from its last `features`. Every option of a mixture gets the same logits."""
        logits = self._logits(torch.cat([self.context(features)[:, None], *tables], 1), legal)
        each, count = outputs.unflatten(1, (options, -1)), len(self.picks)
        moves = DENSE * each[..., :count] + logits[:, None]
        return (moves if each.shape[2] == count else torch.cat([moves, each[..., count:]], 2)).flatten(1)

    def _logits(self, table: Tensor, legal: Tensor | None) -> Tensor:
        """[batch, move]. On a CPU only the `legal` moves are worked out. A GPU and an export want fixed shapes."""
        heads, count = SHARED * (self.head + self.head_kinds.view(-1, UNITS)), len(self.picks)
        is_traced = torch.compiler.is_compiling() or torch.overrides.has_torch_function((table,))
        if legal is None or is_traced or not table.is_cpu:
            first, *others = (table.index_select(1, rows) for rows in self.picks.T)
            return (sum(others, first).relu() * heads.index_select(0, self.kinds)).sum(2)
        rows, moves = map(torch.from_numpy, np.divmod(np.flatnonzero(legal[:, :count].numpy()), count))
        hidden = _Sums.apply(table.flatten(0, 1), self.picks[moves] + table.shape[1] * rows[:, None]).relu_()
        scores = hidden @ heads[0] if len(heads) == 1 else (hidden * heads.index_select(0, self.kinds[moves])).sum(1)
        return table.new_zeros(len(table), count).index_put_((rows, moves), scores)


class _Sums(torch.autograd.Function):
    """Of the table's rows that each row of `picks` names. Its gradient is one sparse product."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, picks: Tensor) -> Tensor:
        ctx.picks, ctx.rows = picks, len(table)
        return nn.functional.embedding_bag(picks, table.detach(), mode="sum")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        from scipy.sparse import csc_array  # which is slow to import

        count, each = ctx.picks.shape
        picked = np.ones(count * each, np.float32), ctx.picks.numpy().ravel(), np.arange(0, count * each + 1, each)
        return torch.from_numpy(csc_array(picked, (ctx.rows, count)) @ gradient.numpy()), None
