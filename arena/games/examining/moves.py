"""The axes that a network reads a game by: those that it declares, or those that a board's masks show."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np

from arena.games.axes import Axis, arrays_of_a_board, declared_axes, is_declared
from arena.games.examining.survey import Survey
from arena.games.examining.trial import Trial
from arena.games.layout import Layout
from arena.games.spaces import CELL, shape_of
from arena.games.traits import BY_METADATA

POSITIONS, MOST_EXTRA_MOVES = 200, 2  # such as a pass, after those that name a cell
CLEAR = 0.25  # the share of the doubt about which cells have a move, that their contents must remove


def find_axes(survey: Survey, layout: Layout) -> tuple[dict[str, Any], str]:
    """They are empty if it has none. Also gives the evidence."""
    positions = cache(partial(_positions, survey.trial, layout))
    if is_declared(survey.game.traits):
        axes, why = declared_axes(survey.game.traits, layout), BY_METADATA
    elif survey.game.turn_based and (move := _move_on_a_board(layout, positions)):
        axes = {"sizes": {CELL: prod(layout.grid_shape[:2])}, "move": move, "arrays": arrays_of_a_board(layout)}
        why = "its legal moves follow what stands on those cells"
    else:
        return {}, ""
    named = {axis for axis in axes["move"] if isinstance(axis, str)}
    if not any(named.intersection(array["axes"]) for array in axes["arrays"].values()):
        survey.game.notes.add("No array of metadata['observation'] has an axis of the move, so the axes are not used.")
        return {}, ""
    rows, _, _ = positions()
    for array in axes["arrays"].values():
        size = prod(shape_of(array["axes"], axes["sizes"]))
        numbers = rows[:, array["start"] : array["start"] + size].astype(float)
        array["largest"] = float(np.abs(numbers).max()) or 1.0
        array["counts"] = bool(numbers.min() >= 0 and (numbers % 1 == 0).all())
    others = layout.choices - prod(shape_of(axes["move"], axes["sizes"]))
    return axes, f"({', '.join(map(str, axes['move']))}){f', or one of {others} more' * bool(others)}; {why}"


def _move_on_a_board(layout: Layout, positions: Callable[[], list[np.ndarray]]) -> list[Axis]:
    """A wrong reading is harmless, since each move has an output of its own beside it."""
    if not (layout.kind == "board" and layout.discrete):
        return []
    cells = prod(layout.grid_shape[:2])
    if not (candidates := list(_ways_to_count(cells, layout.choices))):
        return []
    rows, masks, seats = positions()
    # With the mover, since many games show colours, and not whose piece is one's own.
    planes = np.c_[rows[:, : layout.grid_size].reshape(-1, layout.grid_shape[2]), seats.repeat(cells)]
    contents = np.unique(planes, axis=0, return_inverse=True)[1]

    def fit(move: list[Axis]) -> float:
        sizes = shape_of(move, {CELL: cells})
        legal = masks[:, : prod(sizes)].reshape(-1, *sizes)
        by_cell = [np.moveaxis(legal, 1 + at, 1) for at, axis in enumerate(move) if axis == CELL]
        return max(_explained(np.ravel(own.reshape(len(contents), -1).any(1)), contents.ravel()) for own in by_cell)

    best = max(candidates, key=fit)
    return best if fit(best) > CLEAR else []


def _ways_to_count(cells: int, choices: int) -> Iterator[list[Axis]]:
    """Moves that are only a cell keep the usual network."""
    for count in (2, 1):
        named: list[Axis] = [CELL] * count
        kinds, rest = divmod(choices, cells**count)
        if rest <= MOST_EXTRA_MOVES and kinds * count > 1:
            yield from [[*named, kinds], [kinds, *named]] if kinds > 1 else [[*named]]
            return


def _explained(flags: np.ndarray, contents: np.ndarray) -> float:
    """The share of the flags' variance that lies between cells of different contents."""
    means = np.bincount(contents, flags) / np.bincount(contents)
    return float(means[contents].var() / flags.var()) if flags.var() else 0.0


def _positions(trial: Trial, layout: Layout) -> list[np.ndarray]:
    """The observations, masks and seats of whole games of random play, scaled as the network will get them."""
    found: list[tuple[np.ndarray, ...]] = []
    while len(found) < POSITIONS:
        trial.reset(len(found))
        for _ in trial.random_positions(2 * POSITIONS):
            found += [layout.rows(list(trial.slot.views.items()))] if trial.views else []
    return list(map(np.concatenate, zip(*found, strict=True)))
