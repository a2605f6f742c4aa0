"""Copying a Python game that is under way."""

import copy
from typing import Any

from gymnasium.utils import EzPickle

from arena.games.adapters import Adapter


def copy_of(game: Adapter) -> Adapter:
    shared = {id(space): space for space in (*game.observation_spaces, *game.action_spaces)}
    EzPickle.__deepcopy__ = _copy_fields  # type: ignore[attr-defined]  # or it would make a new game, at its start
    try:
        return copy.deepcopy(game, shared)
    finally:
        del EzPickle.__deepcopy__  # type: ignore[attr-defined]


def _copy_fields(original: Any, memo: dict[int, Any]) -> Any:
    memo[id(original)] = twin = object.__new__(type(original))
    vars(twin).update(copy.deepcopy(vars(original), memo))
    return twin
