"""Rearrangements of observations and actions under which a game plays the same.

A symmetry is two lists of indices: the turned observation is `row[cells]`, and the turned mask is `mask[actions]`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from arena.games.layout import Layout
from arena.games.spec import GameSpec

MOST_SYMMETRIES = 64


class Symmetry(NamedTuple):
    cells: np.ndarray
    actions: np.ndarray

    def after(self, first: "Symmetry") -> "Symmetry":
        return Symmetry(first.cells[self.cells], first.actions[self.actions])


def symmetries_of(spec: GameSpec) -> list[Symmetry]:
    """Enough to generate the rest. Every kind comes in this form: a mirror, a board's turns, and exchanges of suits."""
    if spec.mirrored and not spec.symmetries:
        return [_mirror(spec.layout)]
    return [Symmetry(*map(np.array, pair)) for pair in spec.symmetries]


def with_symmetries(spec: GameSpec, symmetries: Sequence[Symmetry]) -> GameSpec:
    """The description with these in it, as plain data."""
    layout = spec.layout
    by_column = layout.kind == "board" and not layout.vector_size and layout.choices == layout.grid_shape[1]
    is_a_mirror = by_column and list(map(key_of, symmetries)) == [key_of(_mirror(layout))]
    pairs = [[order.tolist() for order in symmetry] for symmetry in symmetries]
    return replace(spec, symmetries=pairs, mirrored=spec.mirrored or is_a_mirror)


def group_of(spec: GameSpec) -> Symmetry | None:
    """All that the game's symmetries give in combination, one to a row, from the identity on."""
    group = combinations_of(symmetries_of(spec))
    return Symmetry(*map(np.array, zip(*group.values(), strict=True))) if group else None


def _mirror(layout: Layout) -> Symmetry:
    """The flip of a board whose actions are its columns."""
    board = np.arange(layout.grid_size).reshape(layout.grid_shape)
    cells = np.r_[board[:, ::-1].ravel(), layout.grid_size : layout.observation_size]
    return Symmetry(cells, np.arange(layout.grid_shape[1])[::-1])


def key_of(symmetry: Symmetry) -> bytes:
    return np.concatenate(symmetry).astype(np.int64).tobytes()


def combinations_of(symmetries: list[Symmetry]) -> dict[bytes, Symmetry]:
    found = [Symmetry(*map(np.sort, one)) for one in symmetries[:1]]
    group = {key_of(one): one for one in found}
    for known in found:  # the list grows as it is read
        for both in (symmetry.after(known) for symmetry in symmetries):
            if key_of(both) not in group and len(group) < MOST_SYMMETRIES:
                group[key_of(both)] = both
                found.append(both)
    return group
