"""What a built-in game states: a record type for its state, and compiled functions of that record.

`start`, `play`, `legal` and `observe` below stand for those functions in any compiled code. numba picks the game's
own by the record's type, so stepping and search are written once and still compile to direct calls.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from numba import from_dtype, njit
from numba.extending import overload

State = Any  # one record of a game's `dtype`
NOBODY = -1


@dataclass
class BuiltIn:
    """A built-in game with its arguments applied."""

    blank: np.ndarray  # one state, holding only the game's arguments
    seats: list[str]
    observation_space: spaces.Box
    num_actions: int
    teams: list[int]
    turn_based: bool
    typical_length: int
    draw: Callable[[State], np.ndarray]
    traits: dict[str, Any] = field(default_factory=dict)
    bot: Callable[[np.ndarray], np.ndarray] | None = None  # rows of observations to actions
    show: Callable[[State], str] | None = None
    action_names: list[str] | None = None
    rebuild: Callable[[np.ndarray], np.ndarray] | None = None  # the mover's observation to a state
    # (observations, [arrays indexed by action], rng) to the same, each row seen through a random symmetry
    symmetry: Callable[..., tuple[np.ndarray, list[np.ndarray]]] | None = None


def state_type(source: str, fields: list[tuple[Any, ...]]) -> np.dtype:
    """A game's own fields, after those that every game has.

    numba checks only a function's own file before it reuses cached code. A field named after the checksum of the
    game's file makes an edit there recompile the shared code too.
    """
    checksum = zlib.crc32(Path(source).read_bytes() + Path(__file__).read_bytes())
    common = [("rng", np.uint64), ("mover", np.int8), ("winner", np.int8), ("over", np.bool_)]
    return np.dtype([*common, (f"rules_{checksum}", np.int8), *fields], align=True)


def start(state: State) -> None:
    """Set up a new episode."""
    raise NotImplementedError("only compiled code can call this")


def play(state: State, action: Any) -> None:
    """Play the mover's action, or every seat's; set `mover`, `over` and `winner` (a team, or NOBODY)."""
    raise NotImplementedError("only compiled code can call this")


def legal(state: State) -> int:
    """The mover's legal actions, one bit each."""
    raise NotImplementedError("only compiled code can call this")


def observe(state: State, seat: int, out: np.ndarray) -> None:
    """Write what the seat sees into a flat row."""
    raise NotImplementedError("only compiled code can call this")


def implements(rule: Callable[..., Any], dtype: np.dtype) -> Callable[[Any], Any]:
    """Decorate a game's version of `rule`; it can then also be called directly."""

    def decorate(function: Any) -> Any:
        def choose(*arguments: Any) -> Any:
            return function if arguments[0] == from_dtype(dtype) else None

        overload(rule, strict=False)(choose)
        return njit(cache=True)(function)

    return decorate


@njit(cache=True)
def random_unit(state: State) -> float:
    """A uniform number from 0 to 1, from the state's own stream (SplitMix64)."""
    state.rng += np.uint64(0x9E3779B97F4A7C15)
    z = state.rng
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@njit(cache=True)
def count_bits(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


@njit(cache=True)
def random_bit(state: State, bits: int) -> int:
    """The index of one of the set bits, uniformly."""
    for _ in range(int(random_unit(state) * count_bits(bits))):
        bits &= bits - 1
    return count_bits((bits & -bits) - 1)
