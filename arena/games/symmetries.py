"""Rearrangements of observations and actions under which a game plays the same.

A symmetry is two lists of indices: the turned observation is `row[cells]`, and the turned mask is `mask[actions]`.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from arena.games.spec import GameSpec

MOST_SYMMETRIES = 64


class Symmetry(NamedTuple):
    cells: np.ndarray
    actions: np.ndarray


def group_of(spec: GameSpec) -> Symmetry | None:
    """All that the game's symmetries give in combination, one to a row, from the identity on."""
    if not spec.symmetries:
        return mirror_group(spec.layout.grid_shape, spec.layout.vector_size) if spec.mirrored else None
    group = combinations_of([Symmetry(*map(np.array, pair)) for pair in spec.symmetries])
    return Symmetry(*map(np.array, zip(*group.values(), strict=True)))


def mirror_group(shape: Sequence[int], others: int = 0) -> Symmetry:
    """The identity, and the flip of a board whose actions are its columns. So many other numbers follow the board."""
    board, columns = np.arange(prod(shape)).reshape(shape), np.arange(shape[1])
    rest = board.size + np.arange(others)
    return Symmetry(
        np.array([np.r_[x.ravel(), rest] for x in (board, board[:, ::-1])]), np.array([columns, columns[::-1]])
    )


def key_of(symmetry: Symmetry) -> bytes:
    return np.concatenate(symmetry).astype(np.int64).tobytes()


def combinations_of(symmetries: list[Symmetry]) -> dict[bytes, Symmetry]:
    found = [Symmetry(*map(np.sort, one)) for one in symmetries[:1]]
    group = {key_of(one): one for one in found}
    for known in found:  # the list grows as it is read
        for cells, actions in symmetries:
            both = Symmetry(known.cells[cells], known.actions[actions])
            if key_of(both) not in group and len(group) < MOST_SYMMETRIES:
                group[key_of(both)] = both
                found.append(both)
    return group
