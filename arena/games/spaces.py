"""Gymnasium spaces as plain data, which a snapshot can hold."""

from typing import Any

import numpy as np
from gymnasium import spaces

from arena.errors import UserError

Part = dict[str, Any]
MASK_KEY = "action_mask"
CELL = "cell"  # the axis that a grid has without declaring it
MOST_CHOICES = 2**20  # each takes an input or an output of the network
ACTION_SPACES = "Use Discrete, MultiDiscrete, MultiBinary or a Tuple of those, or else Boxes of one dtype."


def observation_parts(space: spaces.Space, path: tuple[str | int, ...] = ()) -> list[Part]:
    """The leaves of an observation space, each with the keys that lead to it. The mask is left out."""
    if isinstance(space, spaces.Dict):
        keys = [key for key in space.spaces if path or key != MASK_KEY]
        return [part for key in keys for part in observation_parts(space[key], (*path, key))]
    if isinstance(space, spaces.Tuple):
        return [part for index, item in enumerate(space) for part in observation_parts(item, (*path, index))]
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        described = action_description(space)
        return [{**described, "path": list(path), "size": sum(described["counts"])}]
    if isinstance(space, spaces.MultiBinary):
        space = spaces.Box(0, 1, space.shape, np.int8)
    if isinstance(space, spaces.Box):
        part = {"type": "box", "path": list(path), "shape": [int(n) for n in space.shape], "size": int(space.low.size)}
        low, high = float(space.low.min(initial=0)), float(space.high.max(initial=0))
        return [part | {"dtype": str(space.dtype), "low": low, "high": high}]
    raise UserError(
        f"The observation space {space} is not supported. "
        "Use Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of those."
    )


def action_description(space: spaces.Space) -> Part:
    """An action space as flat lists: `counts` and `starts` of its choices, or `low` and `high` of its dimensions."""
    if isinstance(space, spaces.Tuple):
        return _joined(space)
    common = {"shape": [int(n) for n in space.shape or ()], "dtype": str(space.dtype)}
    choices = space.n if isinstance(space, spaces.Discrete) else np.sum(getattr(space, "nvec", 0), dtype=float)
    if choices > MOST_CHOICES:
        raise UserError(
            f"The space {space!s:.80} has {choices:,.0f} choices, and the limit is {MOST_CHOICES:,}. "
            "Split it into the parts of a MultiDiscrete, or use a Box."
        )
    if isinstance(space, spaces.Discrete):
        return {"type": "discrete", "counts": [int(space.n)], "starts": [int(space.start)], **common}
    if isinstance(space, spaces.MultiBinary):
        space = spaces.MultiDiscrete(np.full(space.shape, 2))
    if isinstance(space, spaces.MultiDiscrete):
        counts, starts = space.nvec.ravel().tolist(), space.start.ravel().tolist()
        return {"type": "multi", "counts": counts, "starts": starts, **common}
    if isinstance(space, spaces.Box):
        low, high = (bound.astype(float).ravel().tolist() for bound in (space.low, space.high))
        return {"type": "box", "low": low, "high": high, **common}
    raise UserError(f"The action space {space} is not supported. {ACTION_SPACES}")


def _joined(space: spaces.Tuple) -> Part:
    """A Tuple of actions as one flat action, with the `entries` that it is split into for the game."""
    entries = [action_description(entry) for entry in space]
    kinds = {entry["dtype"] if entry["type"] == "box" else "int64" for entry in entries}
    if len(kinds) != 1 or len({"low" in entry for entry in entries}) != 1 or any("entries" in one for one in entries):
        raise UserError(f"The action space {space} is not supported. {ACTION_SPACES}")
    kind, keys = ("box", ("low", "high")) if "low" in entries[0] else ("multi", ("counts", "starts"))
    lists = {key: [number for entry in entries for number in entry[key]] for key in keys}
    shapes = [{key: entry[key] for key in ("type", "shape", "dtype")} for entry in entries]
    return {"type": kind, **lists, "shape": [len(lists[keys[0]])], "dtype": kinds.pop(), "entries": shapes}
