"""Copying a Python game that is under way."""

import copy
from typing import Any
from unittest import mock

from gymnasium.utils import EzPickle

from arena.games.adapters import Adapter


def copy_of(game: Adapter) -> Adapter:
    shared = {id(space): space for space in (*game.observation_spaces, *game.action_spaces)}
    # EzPickle would make a new game from the constructor's arguments.
    with mock.patch.object(EzPickle, "__deepcopy__", _copy_fields, create=True):
        return copy.deepcopy(game, shared)


def _copy_fields(original: Any, memo: dict[int, Any]) -> Any:
    memo[id(original)] = twin = object.__new__(type(original))
    vars(twin).update(copy.deepcopy(vars(original), memo))
    return twin
