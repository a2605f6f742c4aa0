"""Copying a Python game that is under way. It is taken apart once, and each copy is then built from the pieces."""

import copy
import io
import logging
import pickle
from collections.abc import Hashable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.utils import EzPickle

from arena.errors import UserError
from arena.games.adapters.base import Adapter
from arena.games.adapters.generators import GENERATORS, Generators, module_of
from arena.games.adapters.open_spiel import OpenSpiel
from arena.games.spec import GameSpec

NEVER_COPIED = (type, ModuleType, FunctionType, logging.Logger, spaces.Space, np.dtype, np.number, np.bool_)
# Windows, pictures, compiled code and tables of moves.
_SHARED_PACKAGES = ("pygame", "numba", "arena.games.rule", "arena.games.adapters.plain_form")


class Position(NamedTuple):
    """A game as it stands. It may be somebody's live game, so only copies of it are played on."""

    game: Adapter
    views: dict[int, Any]  # as in its last `Step`


def is_shared(thing: Any) -> bool:
    """Whether copies of a game use this very object."""
    return isinstance(thing, NEVER_COPIED) or module_of(type(thing)).startswith(_SHARED_PACKAGES)


def obstacle_to_search(spec: GameSpec) -> str:
    """Why looking ahead in copies of this game is impossible, or nothing."""
    if not spec.layout.discrete or spec.layout.frames:
        return "its actions are not discrete, or it is seen as pictures"
    if not (spec.compiled or spec.open_spiel if spec.copyable is None else spec.copyable):
        return f"its state cannot be copied ({_why(spec, 'copyable')})"
    return ""


def obstacle_to_a_tree(spec: GameSpec) -> str:
    """Why PUCT cannot grow a tree of turns from the game as it stands, or nothing."""
    if not (spec.turn_based and spec.layout.discrete and not spec.layout.frames):
        return "it is not turn-based with discrete actions, or it is seen as pictures"
    return _secret_in(spec) or obstacle_to_search(spec)


def is_open(spec: GameSpec) -> bool:
    """Whether a copy with fresh chance holds nothing that a seat does not know."""
    return not _secret_in(spec)


def _secret_in(spec: GameSpec) -> str:
    if not spec.perfect_information:
        return f"it would see what the game hides from a player ({_why(spec, 'perfect_information')})"
    is_fair = spec.fair_copies or spec.compiled or spec.open_spiel
    if spec.fair_copies is False or (spec.chance and not is_fair):
        return f"a copy may give away what is to come ({_why(spec, 'fair_copies')})"
    return ""


def _why(spec: GameSpec, trait: str) -> str:
    return spec.evidence.get(trait, "as it was saved")


class Copier:
    """Makes copies of a game, which must not be played on while it does.

    Copies share the game's random generators, so that whoever reseeds those gives all of them fresh chance.
    """

    def __init__(self, game: Adapter, share_generators: bool = True) -> None:
        self._game, self.clones = game, False
        if not isinstance(game, OpenSpiel):
            pickler = _Pickler(buffer := io.BytesIO(), share_generators)
            pickler.dump(game)
            self._pieces, self._shared, self.clones = buffer.getvalue(), pickler.shared, pickler.clones

    def contents(self) -> Hashable:
        """Equal only for games in the same state."""
        if self.clones:
            return object()
        return self._pieces, *(thing.tobytes() for thing in self._shared if isinstance(thing, np.ndarray))

    def copy(self, rng: np.random.Generator | None = None) -> Adapter:
        """A game's own `clone` may take its generators along. Those are reseeded from `rng`, if it is given."""
        if isinstance(self._game, OpenSpiel):
            return self._game.at(self._game.state.clone())
        unpickler = _Unpickler(io.BytesIO(self._pieces))  # only ever bytes that this process has just made
        unpickler.shared = self._shared
        game = unpickler.load()
        if rng and self.clones:
            Generators(game).reseed(int(rng.integers(2**31)))
        return game


def copy_of(game: Adapter) -> Adapter:
    """A copy with its own generators, which stand where the game's do."""
    twin = Copier(game, share_generators=False).copy()
    if isinstance(twin, OpenSpiel):
        twin._rng = copy.copy(twin._rng)
    return twin


class _Shared:
    def __init__(self, thing: Any) -> None:
        self.thing = thing


def _fetch(index: int) -> Any:
    raise UserError("Only the copier that took a game apart can build it again.")


def _set_fields(thing: Any, fields: dict[str, Any]) -> None:
    vars(thing).update(fields)


def _by_its_own_method(game: Any) -> Any:
    twin = game.clone() if hasattr(type(game), "clone") else copy.deepcopy(game)
    if vars(twin).get("render_mode") == "human":
        twin.render_mode = None
    return twin


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, share_generators: bool) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.shared: list[Any] = []
        self.clones = False
        self._also_shared = (_Shared, BuiltinFunctionType, *(GENERATORS if share_generators else ()))

    def reducer_override(self, thing: Any) -> Any:
        kind = type(thing)
        if thing is _fetch or kind is BuiltinFunctionType and not isinstance(thing.__self__, ModuleType | type):
            return NotImplemented
        if kind is np.ndarray and not thing.dtype.hasobject:
            return np.array, (_Shared(thing),)
        if is_shared(thing) or isinstance(thing, self._also_shared):
            self.shared.append(thing.thing if kind is _Shared else thing)
            return _fetch, (len(self.shared) - 1,)
        if isinstance(thing, Adapter) or not (hasattr(kind, "reset") and hasattr(kind, "step")):
            return NotImplemented
        if hasattr(kind, "clone") or hasattr(kind, "__deepcopy__"):
            self.clones = True
            return _by_its_own_method, (_Shared(thing),)
        if kind.__getstate__ not in (object.__getstate__, EzPickle.__getstate__) or not hasattr(thing, "__dict__"):
            return NotImplemented
        # Field by field: EzPickle would make a new game, at its start. A copy never draws in the game's window.
        fields = vars(thing) | ({"render_mode": None} if vars(thing).get("render_mode") == "human" else {})
        return object.__new__, (kind,), fields, None, None, _set_fields


class _Unpickler(pickle.Unpickler):
    shared: list[Any]

    def find_class(self, module: str, name: str) -> Any:
        return self.shared.__getitem__ if name == "_fetch" else super().find_class(module, name)
