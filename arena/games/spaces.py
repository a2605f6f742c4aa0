"""Gymnasium spaces as plain data, which a snapshot can hold."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces

from arena.errors import UserError
from arena.games.actions import Part, masks_by_entry, numbers_in, split_mask

MASK_KEY = "action_mask"
CELL = "cell"  # the axis that a grid has without declaring it
MOST_CHOICES = 2**20  # each takes an input or an output of the network
MOST_FLAGS, MOST_KINDS = 10_000, 32  # beyond both, observed choices are read as numbers
MOST_EXACT = 2**24  # in single precision


def shape_of(axes: Sequence[Any], sizes: Mapping[str, int]) -> list[int]:
    """An axis without a name is its own size."""
    return [sizes.get(axis, axis) for axis in axes]


def observation_parts(space: spaces.Space, path: tuple[str | int, ...] = ()) -> list[Part]:
    """The leaves of an observation space, each with the keys that lead to it. The mask is left out."""
    if isinstance(space, spaces.Dict):
        keys = [key for key in space.spaces if path or key != MASK_KEY]
        return [part for key in keys for part in observation_parts(space[key], (*path, key))]
    if isinstance(space, spaces.Tuple):
        return [part for index, item in enumerate(space) for part in observation_parts(item, (*path, index))]
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return [_observed_choices(space) | {"path": list(path)}]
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


def _observed_choices(space: spaces.Discrete | spaces.MultiDiscrete) -> Part:
    """A flag for each value. Where that takes too many, plain numbers, whose `digits` the network reads as well."""
    counts, starts = _counts(space), np.ravel(space.start).tolist()
    if sum(counts) <= (MOST_FLAGS if max(counts, default=0) > MOST_KINDS else MOST_CHOICES):
        return action_description(space) | {"size": sum(counts)}
    if isinstance(space, spaces.Discrete) and abs(starts[0]) + counts[0] > MOST_EXACT:
        raise UserError(
            f"The observation space {space} has values that a network cannot tell apart, beyond {MOST_EXACT:,}. "
            "If the number encodes several things, give them as a MultiDiscrete. If it is an amount, use a Box."
        )
    part = {"type": "box", "shape": [int(n) for n in space.shape or ()], "size": len(counts), "dtype": str(space.dtype)}
    bounds = {"low": float(min(0, *starts)), "high": float(max(0, *np.add(starts, counts) - 1))}
    return part | bounds | {"digits": [starts, counts]}


def _counts(space: spaces.Discrete | spaces.MultiDiscrete) -> list[int]:
    return np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()


def action_description(space: spaces.Space, mask: Any = None) -> Part:
    """An action space as flat lists: `counts` and `starts` of its branches, and `low` and `high` of its dimensions.

    `mask` is any one of the game's. If it has a flag for each combination of some branches, those become one branch,
    which counts through a `table` of their sizes.
    """
    described = _joined(space, mask) if isinstance(space, spaces.Tuple | spaces.Dict | spaces.OneOf) else _leaf(space)
    counts, entries = described.get("counts", []), described.get("entries", [])
    if (
        mask is None
        or isinstance(mask, Mapping)
        or "low" in described
        or "options" in described
        or _fits(described, mask)
    ):
        return described
    if len(numbers_in(mask)) != prod(counts) or any("table" in entry for entry in entries):
        return described
    return described | {"counts": [prod(counts)], "starts": [0], "table": counts, "offsets": described["starts"]}


def _fits(space: Part, mask: Any) -> bool:
    try:
        return bool(split_mask(space, mask))
    except ValueError:
        return False


def _leaf(space: spaces.Space) -> Part:
    common = {"shape": [int(n) for n in space.shape or ()], "dtype": str(space.dtype)}
    if isinstance(space, spaces.Box):
        low, high = (bound.astype(float).ravel().tolist() for bound in (space.low, space.high))
        return {"type": "box", "low": low, "high": high, **common}
    if isinstance(space, spaces.MultiBinary):
        space = spaces.MultiDiscrete(np.full(space.shape, 2))
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        raise UserError(
            f"The action space {space} is not supported. "
            "Use Discrete, MultiDiscrete, MultiBinary or Box, or a Dict, Tuple or OneOf of those."
        )
    if sum(counts := _counts(space)) > MOST_CHOICES:
        cure = "the parts of a MultiDiscrete" if len(counts) == 1 else "smaller parts"
        raise UserError(
            f"The action space {space!s:.80} has {sum(counts):,} choices, and the limit is {MOST_CHOICES:,}. "
            f"Split it into {cure}, or use a Box for an amount."
        )
    kind = "discrete" if isinstance(space, spaces.Discrete) else "multi"
    return {"type": kind, "counts": counts, "starts": np.ravel(space.start).tolist(), **common}


def _joined(space: spaces.Tuple | spaces.Dict | spaces.OneOf, mask: Any) -> Part:
    """Its `entries`, one after another. A Dict has their `keys`, and a OneOf first has a branch that picks one.

    Each of the `options` is that branch, its value, and the ranges of the branches and dimensions that then count.
    """
    keys = list(space.spaces) if isinstance(space, spaces.Dict) else []
    if not len(space) or not all(type(key) in (str, int) for key in keys):
        raise UserError(f"The action space {space} needs at least one entry, and any keys must be strings.")
    masks = None
    with suppress(ValueError):  # play reports a wrong mask, with its seat
        masks = masks_by_entry(mask, len(space), keys)
    own_spaces = [space[key] for key in keys or range(len(space))]  # type: ignore[index]
    entries = list(map(action_description, own_spaces, [None] * len(space) if masks is None else masks))
    is_one_of = isinstance(space, spaces.OneOf)
    lists: Part = {"counts": [len(space)] * is_one_of, "starts": [0] * is_one_of, "low": [], "high": [], "options": []}
    for number, entry in enumerate(entries):
        branch, dimension = len(lists["counts"]), len(lists["low"])
        shift = [branch, 0, branch, branch, dimension, dimension]
        lists["options"] += [np.add(option, shift).tolist() for option in entry.pop("options", ())]
        lists["counts"] += entry.get("counts", [])
        for key in ("starts", "low", "high"):
            lists[key] += entry.pop(key, [])
        lists["options"] += [[0, number, branch, len(lists["counts"]), dimension, len(lists["low"])]] * is_one_of
    lists = {key: numbers for key, numbers in lists.items() if numbers}
    kinds = {(entry["dtype"], "box") if entry["type"] == "box" else ("int64", "multi") for entry in entries}
    if keys or is_one_of or len(kinds) > 1 or any("entries" in entry or "table" in entry for entry in entries):
        form = {"keys": keys} if keys else {"one_of": 1} if is_one_of else {}
        return {"type": "nested", **lists, "entries": entries, **form}
    ((dtype, kind),) = kinds  # a plain Tuple, which is one flat action until it is handed to the game
    shapes = [{key: entry[key] for key in ("type", "shape", "dtype")} for entry in entries]
    return {
        "type": kind,
        **lists,
        "shape": [len(lists.get("counts") or lists["low"])],
        "dtype": dtype,
        "entries": shapes,
    }
