"""A game's moves and observations in a person's words, as far as its axes or its spaces give them names."""

import itertools
from contextlib import closing
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from arena.games.adapters.plain import Plain
from arena.games.adapters.sources import make_adapter
from arena.games.adapters.spiel_views import seat_names, without_mover
from arena.games.axes import Axis, Declaration, declared_axes, is_declared
from arena.games.layout import leaf
from arena.games.spaces import CELL
from arena.games.spec import GameSpec
from arena.games.stepping.batch import Games
from arena.games.views import Fields, Table, fields_text

BOARD = "Board"
MOST_MARKS = 12  # planes that are drawn on one board; with more, each gets a table
MOST_FLAGS = 12  # that are shown one by one; of more, only those that are set


class MovePart(NamedTuple):
    name: str
    labels: list[str]
    is_a_cell: bool


class Display:
    """`parts` are those of a move, if it has axes. A move beyond them, such as a pass, has none."""

    def __init__(self, spec: GameSpec) -> None:
        self.spec, layout = spec, spec.layout
        with closing(make_adapter(spec.env_id, spec.env_kwargs, spec)) as game:
            traits, self.seats = game.traits, seat_names(game.env) if spec.open_spiel else spec.seats
            names = getattr(getattr(game.env, "unwrapped", None), "action_names", None)
        self.has_names = spec.open_spiel or spec.api == Plain.api or names is not None
        self.is_declared, self.board = is_declared(traits), layout.grid_shape[:2] if layout.kind == "board" else []
        self._arrays = declared_axes(traits, layout)["arrays"] if self.is_declared else {}
        unscaled = [[{key: part[key] for key in part.keys() - {"gain"}} for part in own] for own in layout.parts]
        self._layout = replace(layout, parts=unscaled)
        declaration = Declaration(traits if self.is_declared else {"move": spec.axes.get("move", ())}, self.board)
        self._move, self._labels = declaration.move, {}
        for axis, labels in declaration.labels.items():
            self._labels[axis] = [str(getattr(label, "name", label)) for label in labels]
        if self.board and not self.has_names and self._labels[CELL] == list(map(str, range(prod(self.board)))):
            places = itertools.product(range(self.board[0], 0, -1), range(self.board[1]))
            self._labels[CELL] = [f"{_letter(column).lower()}{row}" for row, column in places]
        self.parts = [
            MovePart(name, self._labels_of(axis), axis == CELL)
            for name, axis in zip(_part_names(self._move), self._move, strict=True)
        ]

    def values(self, action: int) -> list[int] | None:
        """The place of each of the move's parts among its labels."""
        sizes = [len(part.labels) for part in self.parts]
        return list(map(int, np.unravel_index(action, sizes))) if sizes and action < prod(sizes) else None

    def move_names(self, games: Games, game: int, seat: int) -> dict[int, str]:
        """Of the legal actions: the game's own, or else by their parts."""
        names = games.move_names(game, seat)
        if self.spec.open_spiel:
            return {action: without_mover(name) for action, name in names.items()}
        return names if self.has_names else {action: self._name(action) or name for action, name in names.items()}

    def text(self, games: Games, seat: int) -> str:
        """What this seat may see of the batch's first game."""
        view = games.own_view(0, seat) or self.fields(games, seat) or ""
        return view if isinstance(view, str) else fields_text(view)

    def fields(self, games: Games, seat: int) -> Fields | None:
        """All that the seat's observation holds, if the game gives it now."""
        if (observation := games.observation(0, seat)) is None:
            return None
        layout, fields, start = self._layout, Fields(), 0
        observation = layout.shaped(seat, observation)
        for number, part in enumerate(layout.parts[seat]):
            numbers, name = leaf(part, observation), " ".join(map(str, part["path"])) or "observation"
            arrays = {key: one for key, one in self._arrays.items() if 0 <= one["start"] - start < part["size"]}
            if self.board and not number:
                fields |= _board_fields(layout.picture(seat, observation))
            elif arrays and part["type"] == "box":
                for key, array in arrays.items():
                    sizes = [len(self._labels_of(axis)) for axis in array["axes"]]
                    own = numbers.ravel()[array["start"] - start :][: prod(sizes)]
                    fields |= self._array_fields(key.replace("_", " "), own.reshape(sizes), array["axes"])
            elif len(axes := arrays.get(name, {}).get("axes", ())) == numbers.size == 1:  # a Discrete along one axis
                fields[name] = self._labels_of(axes[0])[int(numbers.item()) - part["starts"][0]]
            else:
                fields |= self._array_fields(name, numbers, list(numbers.shape))
            start += part["size"]
        return fields

    def _labels_of(self, axis: Axis) -> list[str]:
        return self._labels[axis] if isinstance(axis, str) else list(map(str, range(axis)))

    def _word(self, axis: Axis, place: int) -> str:
        """A number follows the name of its axis."""
        label = self._labels_of(axis)[place]
        is_bare = isinstance(axis, int) or not all(map(str.isdecimal, self._labels[axis]))
        return label if is_bare else f"{axis} {label}"

    def _name(self, action: int) -> str:
        return " ".join(map(self._word, self._move, self.values(action) or ()))

    def _array_fields(self, name: str, array: np.ndarray, axes: list[Axis]) -> Fields:
        """Flags along the move's own axes are cards. Anything else is a table, or one for each of its first axis."""
        are_flags = array.size > MOST_FLAGS and np.isin(array, (0, 1)).all()
        are_moves = bool(self._move) and tuple(axes[-len(self._move) :]) == self._move and CELL not in axes
        if array.size == 1:
            return {name: _number(array.item())}
        if are_flags and are_moves and len(axes) == len(self._move):
            return {name: list(map(self._name, np.flatnonzero(array).tolist()))}
        if are_flags and are_moves and len(axes) == len(self._move) + 1:
            held = np.argwhere(array.reshape(len(array), -1)).tolist()
            if len(held) == len({place for place, _ in held}):  # at most one in each place, as in a trick
                return {name: {self._word(axes[0], place): self._name(move) for place, move in held}}
        if are_flags and len(axes) == 1:
            return {name: f"1 at {', '.join(np.array(self._labels_of(axes[0]))[array == 1]) or 'none'}; else 0"}
        if len(axes) > 2:
            fields: Fields = {}
            for place, inner in enumerate(array):
                fields |= self._array_fields(f"{name}, {self._word(axes[0], place)}", inner, axes[1:])
            return fields
        heads = [self._word(axes[0], place) for place in range(len(array))] if len(axes) == 2 else []
        name += f", by {axes[-1]}" * isinstance(axes[-1], str)
        return {name: Table(heads, self._labels_of(axes[-1]), _cells(np.atleast_2d(array)))}


def marks_of(planes: np.ndarray) -> str:
    """What one cell holds: its number if the board has one plane, and else a letter for each plane that is not 0."""
    if len(planes) == 1:
        return _number(planes[0]) * bool(planes[0])
    return " ".join(_letter(at) + _number(planes[at]) * bool(planes[at] != 1) for at in np.flatnonzero(planes).tolist())


def _board_fields(grid: np.ndarray) -> Fields:
    """`grid` is [row, column, plane]. A plane that is the same everywhere is told in words."""
    planes = grid.transpose(2, 0, 1)
    is_level = (planes == planes[:, :1, :1]).all((1, 2)) & (len(planes) > 1)
    fields: Fields = {}
    if len(planes) <= MOST_MARKS:
        fields[BOARD] = [[marks_of(cell) for cell in row] for row in grid * ~is_level]
    else:
        heads, columns = (list(map(str, range(size))) for size in grid.shape[:2])
        fields |= {f"plane {at}": Table(heads, columns, _cells(planes[at])) for at in np.flatnonzero(~is_level)}
    notes = [f"{_letter(at)} is plane {at}" for at in np.flatnonzero(~is_level).tolist() if BOARD in fields]
    for value in np.unique(planes[is_level, 0, 0]):
        level = np.flatnonzero(is_level & (planes[:, 0, 0] == value))
        notes.append(f"{_number(value)} everywhere in plane {', '.join(map(str, level))}")
    return fields | ({"Planes": "; ".join(notes)} if len(planes) > 1 else {})


def _part_names(move: tuple[Axis, ...]) -> list[str]:
    if move.count(CELL) == 2:
        ends = iter(["from", "to"])
        move = tuple(next(ends) if axis == CELL else axis for axis in move)
    names = [axis if isinstance(axis, str) else "kind" for axis in move]
    return [f"{name} {names[: at + 1].count(name)}" if names.count(name) > 1 else name for at, name in enumerate(names)]


def _cells(array: np.ndarray) -> list[list[str]]:
    return [list(map(_number, row)) for row in array]


def _number(value: Any) -> str:
    return str(int(value)) if float(value).is_integer() else f"{value:.4g}"


def _letter(number: int) -> str:
    """A to Z, and then AA."""
    return (_letter(number // 26 - 1) if number >= 26 else "") + chr(ord("A") + number % 26)
