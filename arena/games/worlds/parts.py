"""A Python game's state as small parts, which can be compared between games and moved from one to another."""

import pickle
from collections import Counter, deque
from collections.abc import Hashable, Iterator
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from arena.games.adapters.copies import is_shared
from arena.games.adapters.generators import GENERATORS

LARGEST_ARRAY = 2000  # a larger one is a single part
WHERE = object()  # in the path of the entries that hold one value
_PLAIN = (int, float, str, np.generic, Enum, type(None))
Edit = list[tuple[Any, Any, Any]]  # containers, keys and new values
Parts = dict[tuple, "Part"]  # by path


class _Places(frozenset):
    """The keys of the entries that hold one value."""


class Part(NamedTuple):
    """One entry of a container, or all those that hold one value, such as the cards that one holder has."""

    container: Any
    keys: list[Any]
    value: Hashable

    def edit_to_match(self, other: "Part") -> Edit:
        """The entries that would make this part like another game's."""
        if not isinstance(self.value, _Places):
            return [(self.container, self.keys[0], other.container[other.keys[0]])]
        swaps = zip(*([key for key in a.keys if key not in b.keys] for a, b in [(self, other), (other, self)]))  # noqa: B905
        return [(self.container, to, self.container[source]) for swap in swaps for to, source in (swap, swap[::-1])]


def parts_of(thing: Any, path: tuple = (), seen: set[int] | None = None) -> Iterator[tuple[tuple, Part]]:
    """Each with its path, which starts with a field's name. Generators are left out, as search reseeds them."""
    seen = {id(thing)} if seen is None else seen
    container, keys = _entries(thing)
    places: dict[Hashable, list[Any]] = {}
    for key in keys:
        value = container[key]
        if isinstance(value, _PLAIN):
            yield (*path, key), Part(container, [key], str(value))
            places.setdefault(str(value), []).append(key)
        elif not (id(value) in seen or is_shared(value) or isinstance(value, GENERATORS)):
            if _entries(value)[1]:
                seen.add(id(value))
                yield from parts_of(value, (*path, key), seen)
                continue
            with suppress(Exception):  # what cannot be pickled cannot be compared
                whole = frozenset(value) if isinstance(value, set | frozenset) else pickle.dumps(value)
                yield (*path, key), Part(container, [key], whole)
    if container is thing:
        for value, holding in places.items():
            yield (*path, WHERE, value), Part(container, holding, _Places(holding))


@lru_cache(2**16)
def kind_of(path: tuple) -> tuple:
    """A path without its indices, so that a list's entries are of one kind however long it grows."""
    return tuple([key for key in path if key is WHERE or isinstance(key, str)])


def is_unchanged(path: tuple, before: Parts, after: Parts) -> bool:
    return path in before and path in after and before[path].value == after[path].value


def differences(ours: Parts, theirs: Parts) -> dict[str, list[tuple]]:
    """By field, the paths at which both have a part, but not the same."""
    fields: dict[str, list[tuple]] = {}
    for path, part in ours.items():
        if theirs.get(path, part).value != part.value:
            fields.setdefault(path[0], []).append(path)
    return fields


def cards_in(parts: Parts, kinds: set[tuple]) -> Counter[Hashable]:
    return Counter(part.value for path, part in parts.items() if WHERE not in path and kind_of(path) in kinds)


def _entries(thing: Any) -> tuple[Any, list[Any]]:
    if isinstance(thing, np.ndarray) and (thing.ndim != 1 or thing.size > LARGEST_ARRAY):
        return thing, list(np.ndindex(thing.shape)) if thing.size <= LARGEST_ARRAY else []
    if isinstance(thing, list | deque | np.ndarray):
        return thing, list(range(len(thing)))
    fields = thing if isinstance(thing, dict) else getattr(thing, "__dict__", {})
    return fields, list(fields)
