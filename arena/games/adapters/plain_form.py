"""From a plain class's moves and observations to numbers. A fault is named at the line that gave it."""

import inspect
import itertools
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces

from arena.errors import did_you_mean
from arena.games.axes import Axis, Declaration
from arena.games.spaces import CELL
from arena.games.text import listed

LARGEST = 3e38  # that single precision holds
_LISTS = {list, tuple}


class Form:
    """What all games of one class and declaration share, and their copies too.

    `board` is a height and a width, and `nested` names the arrays that give their cells as rows.
    """

    def __init__(self, metadata: Mapping[str, Any], board: tuple[int, ...], nested: list[str]) -> None:
        self.declaration = declared = Declaration(metadata, board)
        self._labels = [declared.labels.get(axis) or range(int(axis)) for axis in declared.move]  # type: ignore
        self.size = prod(map(len, self._labels))
        self.action_space: spaces.Space = spaces.Discrete(self.size)
        # Filled as moves are met: there may be a million, and `play` must get each as `legal_moves` wrote it.
        self.moves: dict[int, Any] = {}
        self._numbers: dict[Any, int] = {}
        self._shapes = {
            name: tuple(
                n for axis in axes for n in (board if axis == CELL and name in nested else [declared.size(axis)])
            )
            for name, axes in declared.arrays.items()
        }
        starts = [0, *itertools.accumulate(map(prod, self._shapes.values()))]
        self._spans, self.has_board = list(itertools.pairwise(starts)), bool(board)
        self._nesting = [(name, shape[:-1], shape[-1] if shape else 0) for name, shape in self._shapes.items()]
        self._pack = struct.Struct(f"{starts[-1]}f").pack
        boxes: Any = {name: spaces.Box(-np.inf, np.inf, shape or (1,)) for name, shape in self._shapes.items()}
        # One flat row is much quicker to write than an entry for each array.
        self.observation_space = spaces.Dict(boxes) if board else spaces.Box(-np.inf, np.inf, (starts[-1],))

    def mask(self, game: Any) -> np.ndarray:
        flags, numbers, moves = bytearray(self.size), self._numbers, game.legal_moves()
        if not hasattr(moves, "__iter__"):
            raise fault(game.legal_moves, f"It gave {moves!r:.80}, but it must give a list of moves.")
        for move in moves:
            try:
                flags[numbers[move]] = 1
            except (KeyError, TypeError):
                flags[self._meet(game, move)] = 1
        if 1 not in flags:
            cure = "End the game there, make `play` skip a seat that cannot move, or declare a move that passes."
            raise fault(game.legal_moves, f"It gave no move, though `result()` is None. {cure}")
        return np.frombuffer(flags, bool)

    def _meet(self, game: Any, move: Any) -> int:
        try:
            number = self._numbers[move] = self.number(move)
        except ValueError as error:
            raise fault(game.legal_moves, str(error)) from None
        except TypeError:
            raise fault(game.legal_moves, f"The move {move!r:.80} must be a tuple, with no list in it.") from None
        self.moves[number] = move
        return number

    def number(self, move: Any) -> int:
        """Moves are counted through their parts, the last fastest. Raises ValueError for one that is not declared."""
        axes, move, number = self.declaration.move, _as_tuples(move), 0
        is_bare = not isinstance(move, tuple) or (len(axes) == 1 and move in self._labels[0])
        if len(values := (move,) if is_bare else move) != len(axes):
            has = f"{len(values)} part{'s' * (len(values) != 1)}"
            raise ValueError(f"The move {move!r:.80} has {has}, but metadata['move'] has {len(axes)}: {axes}.")
        for axis, labels, value in zip(axes, self._labels, values, strict=True):
            if value not in labels:
                hint = did_you_mean(value, map(str, labels)) if isinstance(value, str) else ""
                allowed = f"the axis {axis!r} has only {listed(list(map(repr, labels)))}"
                raise ValueError(f"The move {move!r:.80} has {value!r:.40}, but {allowed}.{hint}")
            number = number * len(labels) + labels.index(value)
        return number

    def values(self, number: int) -> tuple[Any, ...]:
        places = np.unravel_index(number, list(map(len, self._labels)))
        return tuple(labels[place] for labels, place in zip(self._labels, places, strict=True))

    def name(self, number: int) -> str:
        """As `cart 2 red street 0`: among several parts, a number follows the name of its axis."""
        axes = self.declaration.move
        return " ".join(map(_word, axes if len(axes) > 1 else [0], self.values(number)))

    def read(self, given: Any) -> int:
        """From a log, which has a move or its name."""
        number = self._by_name.get(" ".join(given.split())) if isinstance(given, str) else None
        return self.number(given) if number is None else number

    @cached_property
    def _by_name(self) -> dict[str, int]:
        return {self.name(number): number for number in range(self.size)}

    def observation(self, seen: Any) -> Any:
        """What `observe` gave, as a member of the space. Raises ValueError if it is not as declared."""
        if (type(seen) is not dict and not isinstance(seen, Mapping)) or seen.keys() != self._shapes.keys():
            given = f"the keys {list(seen)}" if isinstance(seen, Mapping) else f"a {type(seen).__name__}"
            raise ValueError(f"It gave {given}, but metadata['observation'] calls for a dict of {list(self._shapes)}.")
        numbers: list[Any] = []
        try:
            for name, outer, width in self._nesting:
                rows = [seen[name]] if width else [[seen[name]]]
                for size in outer:
                    tables, rows = rows, []
                    for table in tables:
                        if type(table) not in _LISTS or len(table) != size:
                            raise TypeError
                        rows += table
                for row in rows:
                    if type(row) not in _LISTS or (width and len(row) != width):
                        raise TypeError
                    numbers += row
            if not -LARGEST < sum(numbers) < LARGEST:
                raise TypeError
            flat = np.frombuffer(self._pack(*numbers), np.float32)  # thrice as quick as np.array
        except (TypeError, ValueError, struct.error, OverflowError):  # NumPy's arrays, or a fault
            flat = np.concatenate([self._checked(name, seen[name]) for name in self._shapes], dtype=np.float32)
        if not self.has_board:
            return flat
        return {name: array.reshape(array.shape or 1) for name, array in self.arrays(flat).items()}

    def arrays(self, observation: Any) -> dict[str, np.ndarray]:
        """The inverse of `observation`."""
        if not isinstance(observation, Mapping):
            observation = {name: observation[at:end] for name, (at, end) in zip(self._shapes, self._spans, strict=True)}
        return {name: observation[name].reshape(shape) for name, shape in self._shapes.items()}

    def symmetry(self, turn: Callable[[Any], Any], moved: Callable[[Any], Any]) -> tuple[Any, Any]:
        """From functions of the arrays, or of the board alone, and of a move, to those of a row and an action."""

        def action(number: int) -> int:
            values = self.values(number)
            return self.number(moved(values if len(values) > 1 else values[0]))

        return turn if self.has_board else lambda row: self.observation(turn(self.arrays(row))), action

    def _checked(self, name: str, value: Any) -> np.ndarray:
        shape, axes = self._shapes[name], self.declaration.arrays[name]
        try:
            array = np.asarray(value)
        except ValueError:
            given = "has rows of unequal lengths"
        else:
            if array.dtype.kind not in "biuf":
                given = f"is {value!r:.80}, which is not only numbers in lists"
            elif not np.abs(array, dtype=float).max(initial=0) < LARGEST:
                raise ValueError(f"Its {name!r} holds NaN or infinity: {value!r:.80}.")
            elif array.shape == shape or array.size == prod(shape) == 1:
                return array.ravel()
            else:
                given = f"has shape {array.shape}"
        declared = f"{shape}, for {self.declaration.in_words(axes)} numbers" if shape else "one number"
        raise ValueError(f"Its {name!r} {given}, but metadata['observation'] calls for {declared}.")


_forms: dict[tuple[type, str], Form] = {}


def form_of(game: Any) -> Form:
    """The first observation shows whether it has a board: an array with a dimension more than it has axes."""
    metadata, seen, boards = game.metadata, game.observe(game.turn), {}
    for name, axes in metadata["observation"].items():
        axes = list(axes) if isinstance(axes, tuple | list) else [axes]
        with suppress(LookupError, TypeError, ValueError):  # the form will say what is wrong
            if CELL in axes and len(shape := np.shape(seen[name])) == len(axes) + 1:
                boards[name] = shape[axes.index(CELL) :][:2]
    key = type(game), repr([boards, *(metadata.get(key) for key in ("axes", "move", "observation"))])
    if key not in _forms:
        _forms[key] = Form(metadata, next(iter(boards.values()), ()), list(boards))
    return _forms[key]


def fault(function: Callable[..., Any], problem: str) -> ValueError:
    """An error in what a user's function gave. It shows its `return` if it has only one, and else its head."""
    try:
        lines, first = inspect.getsourcelines(function)
    except (OSError, TypeError):
        return ValueError(f"In {getattr(function, '__name__', function)}: {problem}")
    returns = [at for at, line in enumerate(lines) if line.lstrip().startswith(("return ", "yield "))]
    at = returns[0] if len(returns) == 1 else 0
    place = f"{inspect.getsourcefile(inspect.unwrap(function))}, line {first + at}, in {function.__name__}"
    return ValueError(f"{problem}\n  {place}\n    {lines[at].strip()}")


def _as_tuples(move: Any) -> Any:
    return tuple(map(_as_tuples, move)) if isinstance(move, list | tuple) else move


def _word(axis: Axis, value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(_word(0, one) for one in value)
    value = getattr(value, "_name_", value)  # of an Enum
    return f"{axis} {value}" if isinstance(axis, str) and not isinstance(value, str) else str(value)
