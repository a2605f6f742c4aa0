"""An observation as text, for games that have no view of their own."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from arena.games.axes import Declaration
from arena.games.layout import Layout
from arena.games.spaces import MASK_KEY

MARKS = "XOABCDEFGH"


def observation_text(layout: Layout, seat: int, observation: Any) -> str:
    if layout.kind == "board" and len(layout.parts[seat]) == 1:
        grid = layout.picture(seat, observation)
        if grid.shape[2] == 1 and layout.parts[seat][0].get("low") == -1 and np.isin(grid, (-1, 0, 1)).all():
            rows = [" ".join(".XO"[int(cell)] for cell in row) for row in grid[..., 0]]
            return "\n".join([*rows, "(your observation: X is 1, O is -1)"])
        if grid.shape[2] <= len(MARKS) and np.isin(grid, (0, 1)).all():
            rows = [" ".join(MARKS[cell.argmax()] if cell.any() else "." for cell in row) for row in grid]
            key = ", ".join(f"{MARKS[plane]} is plane {plane}" for plane in range(grid.shape[2]))
            return "\n".join([*rows, f"(your observation: {key})"])
    if isinstance(observation, Mapping):
        return "\n".join(f"{key}: {_numbers(value)}" for key, value in observation.items() if key != MASK_KEY)
    return _numbers(observation)


def arrays_text(arrays: Mapping[str, np.ndarray], declaration: Declaration) -> str:
    """Each array under its name and its axes' names or labels, with a line for each row."""
    lines = []
    for name, array in arrays.items():
        named = " × ".join(_axis_text(axis, declaration) for axis in declaration.arrays[name] if isinstance(axis, str))
        lines.append(f"{name} ({named}):" if named else f"{name}:")
        cells = array.reshape(*np.atleast_2d(array).shape[:2], -1)
        rows = [" ".join(",".join(f"{number:g}" for number in cell).rjust(2) for cell in row) for row in cells]
        lines += [f"{lines.pop()} {rows[0].strip()}"] if array.ndim < 2 else [f"  {row}" for row in rows]
    return "\n".join(lines)


def _axis_text(axis: str, declaration: Declaration) -> str:
    labels = declaration.labels[axis]
    return axis if labels == list(range(len(labels))) else listed(list(map(str, labels)))


def name_moves(legal: list[int], names: list[str] | None, start: int) -> dict[int, str]:
    """The game's names for the legal actions, or their numbers where it has no distinct ones."""
    labels = names if names and len(set(names)) == len(legal) else [str(action + start) for action in legal]
    return {action: " ".join(str(label).split()) for action, label in zip(legal, labels, strict=True)}


def listed(items: list[str], separator: str = ", ") -> str:
    return separator.join(items if len(items) <= 8 else [*items[:3], "...", items[-1]])


def _numbers(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.ndim == 1 and len(value) > 12 and np.isin(value, (0, 1)).all():
        return f"set at {np.flatnonzero(value).tolist()}"
    return str(value)
