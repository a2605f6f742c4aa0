"""Named axes: the parts of a game's moves, and the arrays of its observation that run along them."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from arena.errors import UserError, did_you_mean
from arena.games.layout import Layout
from arena.games.spaces import CELL, Part

Axis = str | int  # a number is an axis without a name
EXAMPLE = '{"axes": {"heap": 3, "take": [1, 2]}, "move": ("heap", "take"), "observation": {"heaps": ("heap",)}}'


class Declaration:
    """What `metadata` says, checked for its form. `board` is the height and width of the observation's grid."""

    def __init__(self, traits: Mapping[str, Any], board: Sequence[int] = ()) -> None:
        axes, arrays = traits.get("axes", {}), traits.get("observation", {})
        if not (isinstance(axes, Mapping) and isinstance(arrays, Mapping) and "move" in traits):
            raise UserError(f"Named axes need 'move', with dicts for 'axes' and 'observation', as in {EXAMPLE}.")
        self.labels: dict[str, list[Any]] = {name: _labels(name, given) for name, given in axes.items()}
        if board and len(self.labels.setdefault(CELL, list(range(prod(board))))) != prod(board):
            raise UserError(f"The axis 'cell' has {len(self.labels[CELL])} values, but the board has {prod(board)}.")
        self.move = self._known("metadata['move']", traits["move"])
        self.arrays = {name: self._known(f"metadata['observation'][{name!r}]", own) for name, own in arrays.items()}

    def size(self, axis: Axis) -> int:
        return axis if isinstance(axis, int) else len(self.labels[axis])

    def in_words(self, axes: Sequence[Axis]) -> str:
        """As 6 (source) × 5 (colour) = 30."""
        factors = [f"{self.size(axis)} ({axis})" if isinstance(axis, str) else str(axis) for axis in axes]
        return f"{' × '.join(factors) or 1} = {prod(map(self.size, axes))}"

    def _known(self, where: str, axes: Any) -> tuple[Axis, ...]:
        axes = axes if isinstance(axes, tuple | list) else (axes,)  # ("heap") is easily typed for ("heap",)
        for axis in axes:
            if not (axis in self.labels if isinstance(axis, str) else _is_a_size(axis)):
                cure = did_you_mean(str(axis), self.labels) or f" The axes are {', '.join(self.labels) or 'none'}."
                raise UserError(f"{where} has {axis!r}, which is neither an axis nor a size.{cure}")
        return tuple(axis if isinstance(axis, str) else int(axis) for axis in axes)


def is_declared(traits: Mapping[str, Any]) -> bool:
    return "move" in traits or "axes" in traits


def declared_axes(traits: Mapping[str, Any], layout: Layout) -> dict[str, Any]:
    """The declaration as plain data for a `GameSpec`, with the place of each array in a row of the batch."""
    declaration = Declaration(traits, layout.grid_shape[:2] if layout.kind == "board" else ())
    parts, move = layout.parts[0], declaration.move
    if layout.kind not in ("vector", "board"):
        raise UserError(
            f"Named axes are for arrays and boards, and not for an observation of the kind {layout.kind!r}. Drop them."
        )
    if not layout.discrete or any(own != layout.actions[0] for own in layout.actions):
        raise UserError("metadata['move'] counts through one Discrete space, which every seat must have.")
    if layout.choices - prod(map(declaration.size, move)) not in (0, 1):  # one more may follow, such as a pass
        raise UserError(f"metadata['move'] has {declaration.in_words(move)} moves, but the space has {layout.choices}.")
    if any([part["shape"] for part in own] != [part["shape"] for part in parts] for own in layout.parts):
        raise UserError("Named axes need every seat to have the same observation space.")
    arrays = _in_one_box(declaration, parts[0]) if len(parts) == 1 and not layout.grid_shape else {}
    starts = np.cumsum([0, *(part["size"] for part in parts)]).tolist()
    entries = {part["path"][-1] if part["path"] else "observation": at for at, part in enumerate(parts)}
    for name, axes in declaration.arrays.items() if not arrays else ():
        if name not in entries and len(declaration.arrays) + len(parts) > 2:
            raise UserError(f"metadata['observation'] has {name!r}, but the observation's entries are {[*entries]}.")
        part = parts[at := entries.get(name, 0)]
        if layout.grid_shape and not at and prod(map(declaration.size, axes)) == part["size"]:
            continue  # the grid, which the batch holds with its channels last
        _check_shape(declaration, name, part)
        arrays[name] = {"axes": list(axes), "start": starts[at]}
    sizes = {name: len(labels) for name, labels in declaration.labels.items()}
    return {"sizes": sizes, "move": list(move), "arrays": arrays_of_a_board(layout) | arrays}


def arrays_of_a_board(layout: Layout) -> dict[str, Any]:
    return {"the board": {"axes": [CELL, layout.grid_shape[2]], "start": 0}} if layout.kind == "board" else {}


def _in_one_box(declaration: Declaration, part: Part) -> dict[str, Any]:
    """Arrays that lie one after another in a flat observation."""
    if len(declaration.arrays) < 2 or len(part["shape"]) > 1:
        return {}
    sizes = [prod(map(declaration.size, axes)) for axes in declaration.arrays.values()]
    if sum(sizes) != part["size"]:
        each = "; ".join(f"{name}: {declaration.in_words(axes)}" for name, axes in declaration.arrays.items())
        raise UserError(f"metadata['observation'] has {sum(sizes)} numbers ({each}), but the space has {part['size']}.")
    starts = np.cumsum([0, *sizes]).tolist()
    return {
        name: {"axes": list(axes), "start": starts[at]} for at, (name, axes) in enumerate(declaration.arrays.items())
    }


def _check_shape(declaration: Declaration, name: str, part: Part) -> None:
    """An array with as many dimensions as axes must have them in that order, too."""
    axes = declaration.arrays[name]
    sizes = list(map(declaration.size, axes))
    if prod(sizes) != part["size"] or (len(sizes) == len(part["shape"]) > 1 and sizes != part["shape"]):
        shape = tuple(part["shape"]) if part["type"] == "box" else f"{part['size']} choices"
        raise UserError(
            f"metadata['observation'][{name!r}] is {declaration.in_words(axes)}, but the space has {shape}."
        )


def _labels(name: str, given: Any) -> list[Any]:
    if _is_a_size(given):
        return list(range(given))
    labels = list(given) if isinstance(given, Sequence) else []
    if not labels or any(label in labels[:at] for at, label in enumerate(labels)):
        raise UserError(f"The axis {name!r} is {given!r:.80}. Give its size, or a list of labels that all differ.")
    return labels


def _is_a_size(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool) and int(value) > 0
