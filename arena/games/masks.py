"""Finding which actions are legal, wherever a game keeps that."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from arena.games.adapters import Adapter, layers

MASK_KEYS = ("action_mask", "action_masks")
LIST_KEYS = ("legal_actions", "valid_actions", "legal_moves")


def held_by(holder: Any, keys: tuple[str, ...]) -> str | None:
    """The first of these keys under which an observation or an `info` holds something."""
    if isinstance(holder, Mapping):
        for key in keys:
            if holder.get(key) is not None:
                return key
    return None


def mask_from_list(listed: Any, count: int, start: int) -> np.ndarray | None:
    """A mask from the numbers of the legal actions, or from flags that go by that name. None if it is neither."""
    if not isinstance(listed, Collection) or not all(isinstance(item, int | float | np.generic) for item in listed):
        return None
    values = np.array(list(listed))
    flags = len(values) == count and np.isin(values, (0, 1)).all()
    if flags and (values.dtype == bool or len(set(values)) < count):  # a list of actions repeats none
        return values.astype(bool)
    if values.dtype.kind not in "iuf" or (values != np.rint(values)).any():
        return None
    if len(outside := values[(values < start) | (values >= start + count)]):
        raise ValueError(f"{outside[0]} is listed as legal, but actions run from {start} to {start + count - 1}")
    mask = np.zeros(count, bool)
    mask[values.astype(int) - start] = True
    return mask


class MaskFinder:
    """Looks in the observation, then in `info`, then for sb3-contrib's method. It tells the adapter what it found."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        methods = [getattr(layer, "action_masks", None) for layer in layers(adapter.env)]
        self._method: Any = next(filter(callable, methods), None)
        self._takes_agent = bool(self._method and inspect.signature(self._method).parameters)

    def find(self, agent: Any, space: spaces.Space, observation: Any, info: Any, row: int | None = None) -> Any:
        """The mask of an agent that must act, or None. `row` is its place where one answer covers all agents."""
        adapter, mask = self._adapter, None
        if key := held_by(observation, MASK_KEYS):
            mask, source = observation[key], f"observation[{key!r}]"
        elif key := held_by(info, MASK_KEYS):
            mask, source = info[key], f"info[{key!r}]"
        elif self._method:
            mask, source = self._method(agent) if self._takes_agent else self._method(), "action_masks()"
            if isinstance(mask, Mapping):
                mask = mask[agent]
            elif row is not None and not self._takes_agent and np.ndim(mask[0]):
                mask = mask[row]
        elif key := held_by(info, LIST_KEYS):
            source = f"info[{key!r}]"
            if isinstance(space, spaces.Discrete):
                mask = mask_from_list(info[key], int(space.n), int(space.start))
            if mask is None:
                adapter.notes.add(
                    f"{source} is not a list of Discrete actions' numbers, so it is not used. "
                    "List the numbers, or put 0 or 1 for each action in info['action_mask']."
                )
        if mask is not None:
            adapter.mask_source = source
        return mask
