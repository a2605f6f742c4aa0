"""Finding the random generators that a game draws from, and lending them to a search with other seeds."""

import gc
import logging
import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, Self

import numpy as np

from arena.games.adapters.base import Adapter

GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator)
_PLAIN = {int, float, str, bool, bytes, type(None), np.ndarray, logging.Logger}
_COMPILED = ("numba", "arena.games.rule", "arena.games.adapters.plain_form")  # vast, and without generators
_LIBRARIES = {*sys.stdlib_module_names, "arena", "numpy", "gymnasium", "pettingzoo", "torch", "numba", "pygame"}


def module_of(thing: Any) -> str:
    """Some types from C, such as Box2D's, name no module."""
    return getattr(thing, "__module__", None) or ""


class Generators:
    """Those inside the game, in its classes and modules, and the global ones. On leaving, all are as they were."""

    def __init__(self, game: Adapter) -> None:
        found = [random.random.__self__, np.random.random.__self__, *_held_by(game)]  # type: ignore[attr-defined]
        sources = [one.bit_generator if isinstance(one, np.random.Generator) else one for one in found]
        self._all = list({id(one): one for one in sources if not isinstance(one, random.SystemRandom)}.values())

    def __enter__(self) -> Self:
        self._states = [_state_of(generator) for generator in self._all]
        return self

    def reseed(self, seed: int) -> None:
        for number, generator in enumerate(self._all):
            if isinstance(generator, np.random.BitGenerator):
                generator.state = type(generator)(seed + number).state
            else:
                generator.seed((seed + number) % 2**32)

    def __exit__(self, *_: Any) -> None:
        for generator, state in zip(self._all, self._states, strict=True):
            if isinstance(generator, np.random.BitGenerator):
                generator.state = state
            else:
                (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(state)


def _state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.BitGenerator):
        return generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state(legacy=False)


def _held_by(game: Adapter) -> Iterator[Any]:
    things, seen, kinds = [game], {id(game)}, {}
    for thing in things:  # the list grows as it is read
        if isinstance(thing, GENERATORS):
            yield thing
            continue
        if module_of(type(thing)).startswith(_COMPILED):
            continue
        kinds[type(thing)] = True
        inside = (thing.__closure__ or ()) if isinstance(thing, FunctionType) else gc.get_referents(thing)
        for item in inside:
            if type(item) not in _PLAIN and id(item) not in seen and not isinstance(item, type | ModuleType):
                seen.add(id(item))
                things.append(item)
    for kind in kinds:
        for names in _namespaces(kind):
            yield from _among(vars(names).values())


def _among(values: Iterable[Any], depth: int = 1) -> Iterator[Any]:
    """Generators, the owners of their methods, and those that are a field of one of these values."""
    for value in list(values):
        if type(value) in _PLAIN or isinstance(value, type | ModuleType | FunctionType):
            continue
        if isinstance(value, GENERATORS):
            yield value
        elif depth:
            yield from _among(_fields(value), depth - 1)


def _fields(value: Any) -> list[Any]:
    fields = gc.get_referents(value)[:32]
    return [item for field in fields for item in (list(field.values())[:32] if type(field) is dict else [field])]


@cache
def _namespaces(kind: type) -> list[Any]:
    """A user's class, its module, and the neighbouring modules that it imports from."""
    classes = [base for base in kind.__mro__ if module_of(base).partition(".")[0] not in _LIBRARIES]
    modules = [sys.modules[module_of(base)] for base in classes if module_of(base) in sys.modules]
    for module in modules:  # the list grows as it is read
        for value in list(vars(module).values()):
            other = sys.modules.get(module_of(value)) if isinstance(value, FunctionType | type) else value
            if isinstance(other, ModuleType) and other not in modules and _folder(other) == _folder(module):
                modules.append(other)
    return [*classes, *modules]


def _folder(module: ModuleType) -> Path | ModuleType:
    file = vars(module).get("__file__")
    return Path(file).parent if file else module


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seed `random` and `np.random` for a game's sake, and give the caller's streams back afterwards."""
    states = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed % 2**32)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
