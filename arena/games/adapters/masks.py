"""Finding which actions are legal, wherever a game keeps that."""

import inspect
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from arena.games.actions import built, is_nested, numbers_in, rows_in
from arena.games.adapters.base import Adapter, Step, layers
from arena.games.adapters.generators import seeded_globals
from arena.games.spaces import action_description

MASK_KEYS = ("action_mask", "action_masks")
LIST_KEYS = ("legal_actions", "valid_actions", "legal_moves")


def held_by(holder: Any, keys: tuple[str, ...]) -> str | None:
    """The first of these keys under which an observation or an `info` holds something."""
    if type(holder) is dict or (type(holder) is not np.ndarray and isinstance(holder, Mapping)):  # the last is slow
        for key in keys:
            if holder.get(key) is not None:
                return key
    return None


def is_a_list(mask_source: str) -> bool:
    return any(repr(key) in mask_source for key in LIST_KEYS)


def mask_from_list(listed: Any, count: int, start: int) -> np.ndarray | None:
    """A mask from the numbers of the legal actions, or from flags that go by that name. None if it is neither."""
    if not isinstance(listed, Collection) or not all(isinstance(item, int | float | np.generic) for item in listed):
        return None
    values = np.array(list(listed))
    flags = len(values) == count and np.isin(values, (0, 1)).all()
    if flags and (values.dtype == bool or len(set(values)) < count):  # a list of actions repeats none
        return values.astype(bool)
    if values.dtype.kind not in "iuf" or not ((values >= start) & (values < start + count) & (values % 1 == 0)).all():
        return None
    if not len(values):  # it must wait, and its action is ignored
        return np.ones(count, bool)
    mask = np.zeros(count, bool)
    mask[values.astype(int) - start] = True
    return mask


def share_of(masks: Any, seat: int, seats: int, size: int) -> Any:
    """One seat's part of what may be a mask for each seat, in rows or joined. Its own has `size` flags."""
    if isinstance(masks, Mapping):  # by the keys of a Dict action
        return masks
    if is_nested(masks):
        flags = masks.size if isinstance(masks, np.ndarray) and masks.ndim > 1 else len(numbers_in(masks))
        return masks[seat] if len(masks) == seats and flags > size else masks
    return masks[seat * size : (seat + 1) * size] if len(masks) == seats * size else masks


def own_info(info: Any, seat: int, seats: int, size: int) -> Any:
    """One seat's part of an `info` that all seats share."""
    if not isinstance(info, Mapping):
        return info[seat] if info else None
    own = {key: share_of(info[key], seat, seats, size) for key in MASK_KEYS if info.get(key) is not None}
    for key in LIST_KEYS:
        if isinstance(info.get(key), Collection) and all(isinstance(row, Collection) for row in info[key]):
            own[key] = info[key][seat] if len(info[key]) == seats else info[key]
    return {**info, **own}


def allows_nothing(mask: Any) -> bool:
    if type(mask) is np.ndarray and mask.dtype != object:
        return not np.count_nonzero(mask)
    return not any(row is None or row.any() for row in rows_in(mask))


def flags_in(space: spaces.Space) -> int:
    if isinstance(space, spaces.Dict | spaces.Tuple | spaces.OneOf):
        return sum(map(flags_in, space.values() if isinstance(space, spaces.Dict) else space.spaces))
    return int(np.sum(getattr(space, "nvec", getattr(space, "n", 0))))


def first_masks(game: Adapter) -> list[Any]:
    """For each seat, a mask from the start of a game, or None. Its size says whether it covers whole combinations."""
    views = {}
    if not all(isinstance(space, spaces.Discrete | spaces.Box) for space in game.action_spaces):
        with suppress(Exception), seeded_globals(0):  # play will meet the same error, and say where
            views = game.reset(0).views
    found = [(game.action_spaces[seat], mask) for seat, (_, mask) in views.items()]
    return [next((mask for own, mask in found if own == space), None) for space in game.action_spaces]


class MaskedAdapter(Adapter):
    """For the APIs that leave it to each game where it keeps its masks."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._mask_key = ""  # in the observation, once a mask has been found there
        methods = [getattr(layer, "action_masks", None) for layer in layers(env)]
        self._method: Any = next(filter(callable, methods), None)
        parameters = inspect.signature(self._method).parameters.values() if self._method else ()
        self._takes_agent = any(
            one.default is one.empty and one.kind <= one.POSITIONAL_OR_KEYWORD for one in parameters
        )
        self._waiting: dict[int, Any] = {}  # for each seat that waits, an action that the game will ignore

    def _mask(self, agent: Any, space: spaces.Space, observation: Any, info: Any, row: int | None = None) -> Any:
        """The mask of an agent that must act, or None. `row` is its place where one answer covers all agents.

        It looks in the observation, then in `info`, then for sb3-contrib's method, and last for a list of moves.
        """
        if self._mask_key and type(observation) is dict and self._mask_key in observation:
            return observation[self._mask_key]  # the usual case, at a fifth of the cost
        mask = None
        if key := held_by(observation, MASK_KEYS):
            mask, source, self._mask_key = observation[key], f"observation[{key!r}]", key
        elif info and (key := held_by(info, MASK_KEYS)):
            mask, source = info[key], f"info[{key!r}]"
        elif self._method:
            mask, source = self._method(agent) if self._takes_agent else self._method(), "action_masks()"
            if isinstance(mask, Mapping) and (agent in mask or not isinstance(space, spaces.Dict)):
                mask = mask[agent]
            elif row is not None and not self._takes_agent:
                mask = share_of(mask, row, len(self.seats), flags_in(space))
        elif info and self.reads_lists and (key := held_by(info, LIST_KEYS)):
            source = f"info[{key!r}]"
            if isinstance(space, spaces.Discrete):
                mask = mask_from_list(info[key], int(space.n), int(space.start))
            if mask is None:
                self.reads_lists, self.mask_source = False, ""
                self.notes.add(
                    f"{source} is not a list of Discrete actions' numbers, so it is not used. "
                    "List the numbers, or put 0 or 1 for each action in info['action_mask']."
                )
        if mask is not None:
            self.mask_source = source
        return mask

    def _without_waiting(self, step: Step) -> Step:
        """Where all seats are asked at once, one whose mask allows nothing sits the step out, if another can act."""
        self._waiting = {}
        stuck = [seat for seat, (_, mask) in step.views.items() if mask is not None and allows_nothing(mask)]
        for seat in stuck if len(stuck) < len(step.views) else ():
            space = self.action_spaces[seat]
            if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
                self._waiting[seat] = np.zeros(space.shape or (), space.dtype) + getattr(space, "start", 0)
            elif "counts" in (described := action_description(space)):
                reals = np.clip(0, described.get("low", []), described.get("high", []))
                self._waiting[seat] = built(described, iter(described["starts"]), iter(reals))
        for seat in self._waiting:
            self.seats_wait = True
            del step.views[seat]
        return step

    def _with_waiting(self, actions: dict[int, Any]) -> dict[int, Any]:
        return dict(sorted((self._waiting | actions).items())) if self._waiting else actions
