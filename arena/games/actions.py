"""Between a game's own actions and masks, which may be nested, and the flat branches and dimensions of a network."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, islice
from math import prod
from typing import Any

import numpy as np

Part = dict[str, Any]  # see `action_description` in spaces.py
_UNUSED = object()  # in place of the action of an option that was not taken


def built(space: Part, choices: Iterator[Any], reals: Iterator[float]) -> Any:
    """The game's action, from each branch's value and each dimension's. It takes those that the space needs."""
    if "table" in space:
        choices = iter(np.add(np.unravel_index(int(next(choices)), space["table"]), space["offsets"]))
    if "entries" not in space:
        values = np.array([*islice(reals if space["type"] == "box" else choices, prod(space["shape"]))])
        values = values if "float" in space["dtype"] else np.rint(values)
        return int(values[0]) if space["type"] == "discrete" else values.astype(space["dtype"]).reshape(space["shape"])
    option = int(next(choices)) if "one_of" in space else None
    pieces = [built(entry, choices, reals) for entry in space["entries"]]
    if option is not None:
        return option, pieces[option]
    return dict(zip(space["keys"], pieces, strict=True)) if "keys" in space else tuple(pieces)


def taken_apart(space: Part, action: Any) -> tuple[list[float], list[float]]:
    """The inverse of `built`. Options that were not taken give NaN."""
    choices: list[float] = []
    reals: list[float] = []
    if space["type"] != "nested":
        if action is _UNUSED:
            values = [np.nan] * prod(space["shape"])
        elif len(values := numbers_in(action).tolist()) != prod(space["shape"]) or not np.isfinite(values).all():
            raise ValueError(f"{action!r} is not an action of shape {tuple(space['shape'])}")
        (reals if space["type"] == "box" else choices).extend(values)
    else:
        choices += [np.nan if action is _UNUSED else _option(space, action)] if "one_of" in space else []
        for entry, piece in zip(space["entries"], _pieces(space, action), strict=True):
            own = taken_apart(entry, piece)
            choices, reals = choices + own[0], reals + own[1]
    if "table" not in space:
        return choices, reals
    digits = np.subtract(choices, space["offsets"])
    fits = all(digit in range(count) for digit, count in zip(digits, space["table"], strict=True))
    return [
        np.nan if action is _UNUSED else np.ravel_multi_index(digits.astype(int), space["table"]) if fits else -1
    ], []


def _option(space: Part, action: Any) -> int:
    if not (isinstance(action, tuple | list) and len(action) == 2 and action[0] in range(len(space["entries"]))):
        raise ValueError(
            f"{action!r} is not a pair of an option, from 0 to {len(space['entries']) - 1}, and its action"
        )
    return int(action[0])


def _pieces(space: Part, action: Any) -> Sequence[Any]:
    count = len(space["entries"])
    if action is _UNUSED or "one_of" in space:
        return [action[1] if action is not _UNUSED and action[0] == at else _UNUSED for at in range(count)]
    if "keys" not in space:
        if not (isinstance(action, tuple | list | np.ndarray) and len(action) == count):
            raise ValueError(f"{action!r} is not a tuple of {count} actions")
        return list(action)
    if not (isinstance(action, Mapping) and set(map(str, action)) == set(map(str, space["keys"]))):
        raise ValueError(f"{action!r} is not a dict with the keys {space['keys']}")
    return [action[key if key in action else str(key)] for key in space["keys"]]  # a log's keys are all strings


def numbers_in(nested: Any) -> np.ndarray:
    """All of them, flat and in order."""
    return np.concatenate([np.zeros(0), *(row.astype(float) for row in rows_in(nested) if row is not None)])


def rows_in(nested: Any) -> list[Any]:
    """The innermost lists of numbers, as arrays. A None stays."""
    if nested is None:
        return [None]
    if type(nested) is np.ndarray and nested.ndim == 1 and nested.dtype != object:  # the usual cases
        return [nested]
    if type(nested) is tuple and all(type(row) is np.ndarray and row.ndim == 1 for row in nested):
        return list(nested)
    if not isinstance(nested, tuple | list):
        nested = list(nested.values()) if isinstance(nested, Mapping) else np.asarray(nested)
        if isinstance(nested, np.ndarray) and not nested.ndim:
            return [nested[None].astype(float)]
    return [row for item in nested for row in rows_in(item)] if is_nested(nested) else [np.asarray(nested)]


def is_nested(value: Any) -> bool:
    """Whether it is a list of more than numbers."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.ndim > 1
    kinds = set(map(type, value)) if isinstance(value, tuple | list | np.ndarray) else ()
    return not all(issubclass(kind, int | float | np.generic | str) for kind in kinds)


def masks_by_entry(mask: Any, count: int, keys: Sequence[Any] = ()) -> Sequence[Any] | None:
    """If the mask has the structure of a space with so many entries, each one's. A key that is left out has None."""
    if not isinstance(mask, Mapping):
        return mask if is_nested(mask) and len(mask) == count else None
    if unknown := [key for key in mask if key not in keys]:
        raise ValueError(f"the action mask has the key {unknown[0]!r}, but the action space has {list(keys) or 'none'}")
    return [mask.get(key) for key in keys]


def branch_masks(space: Part, mask: Any) -> list[Any]:
    """A mask for each branch. An option of a OneOf is legal if each of its own branches allows something."""
    branches = split_mask(space, mask)
    for selector, option, first, end, *_ in space.get("options", ()):
        if not (branches[selector][option] and all(map(np.count_nonzero, branches[first:end]))):
            branches[selector] = branches[selector] * (np.arange(len(branches[selector])) != option)
            branches[first:end] = [np.arange(count) == 0 for count in space["counts"][first:end]]  # with no entropy
    for branch in branches:
        if branch.dtype.kind == "f" and not np.isin(branch, (0, 1)).all():
            raise ValueError("the action mask must hold only 0 (illegal) and 1 (legal)")
        if not np.count_nonzero(branch):
            raise ValueError("the action mask allows nothing; skip the seat's turn, or give it a 'pass' action")
    return branches


def split_mask(space: Part, mask: Any) -> list[np.ndarray]:
    """From a mask with the space's own structure, one for each branch, or their concatenation."""
    counts = space.get("counts", [])
    if mask is None or not counts:
        return [np.ones(count, bool) for count in counts]
    selector = [np.ones(counts[0], bool)] if "one_of" in space else []
    has_parts = "table" not in space and (space["type"] == "nested" or 0 < len(space.get("entries", ())) < len(counts))
    if has_parts and (each := _with_masks(space, mask)):
        return selector + [branch for entry, own in each for branch in split_mask(entry, own)]
    if isinstance(mask, Mapping):
        raise ValueError("the action mask is a dict, where the action space needs a list of flags")
    rows = rows_in(mask)
    if len(rows) == len(counts) and all(row is None or len(row) == n for row, n in zip(rows, counts, strict=True)):
        return [np.ones(count, bool) if row is None else row for row, count in zip(rows, counts, strict=True)]
    flags, is_by_branch = (
        rows[0] if len(rows) == 1 and rows[0] is not None else numbers_in(rows),
        len(rows) == len(counts) > 1,
    )
    if len(flags) == len(counts) and set(counts) == {2} and (len(counts) > 1 or space["type"] == "multi"):
        if not np.isin(flags, (0, 1)).all():
            raise ValueError("a mask with one flag for each switch must hold only 0 (stays off) and 1 (may be on)")
        return [np.array([True, flag]) for flag in flags]
    if selector and len(flags) == sum(counts[1:]):
        flags = np.r_[selector[0], flags]
    if len(flags) != sum(counts) or is_by_branch:
        given = [0 if row is None else len(row) for row in rows] if is_by_branch else len(flags)
        choices = " × ".join(map(str, space.get("table", ()))) or " + ".join(map(str, counts[len(selector) :]))
        cure = ", or from the first decision on, one for each combination" * (len(counts) > 1 and not selector)
        raise ValueError(
            f"the action mask has {given} flags, but the action space has {choices:.200} choices; "
            f"give one flag for each{cure}"
        )
    return [flags[end - count : end] for count, end in zip(counts, accumulate(counts), strict=True)]


def _with_masks(space: Part, mask: Any) -> list[tuple[Part, Any]]:
    """Each entry with its own mask, or nothing if the mask is not given so."""
    entries = space["entries"]
    if (masks := masks_by_entry(mask, len(entries), space.get("keys", ()))) is None:
        return []
    if space["type"] != "nested":  # a plain Tuple, whose entries have only their shapes
        counts = iter(space["counts"])
        entries = [entry | {"counts": [*islice(counts, prod(entry["shape"]))]} for entry in entries]
    return list(zip(entries, masks, strict=True))
