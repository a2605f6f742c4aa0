"""What a compiled game states: a record type for its state, and functions of that record. See docs/compiled-rules.md.

`start`, `play`, `allow` and `observe` below stand for those functions in any compiled code. numba picks the game's
own by the record's type, so stepping and search are written once and still compile to direct calls.
"""

import inspect
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from numba import from_dtype, njit
from numba.extending import overload

from arena.errors import UserError
from arena.games import rule_checks

State = Any  # one record of a game's `dtype`
NOBODY = -1
MOST_DRAWS = 256  # of one step, that a steered state holds
_IMPLEMENTED: dict[np.dtype, dict[str, Any]] = {}  # each game's rules, by name


@dataclass
class Rules:
    """A compiled game with its arguments applied."""

    blank: np.ndarray  # one state, holding only the game's arguments
    seats: list[str]
    observation_space: spaces.Box
    num_actions: int
    teams: list[int] = field(default_factory=list)  # by seat; by default each plays for itself
    turn_based: bool = True
    typical_length: int = 0  # of a random game; found by play, except for some of the built-in games
    draw: Callable[[State], np.ndarray] | None = None
    traits: dict[str, Any] = field(default_factory=dict)  # what a Python game would declare in its `metadata`
    bot: Callable[[np.ndarray], np.ndarray] | None = None  # rows of observations to actions
    show: Callable[[State], str] | None = None
    action_names: list[str] | None = None
    rebuild: Callable[..., np.ndarray] | None = None  # the mover's observation, and its seat if wanted, to a state
    # (observations, [arrays indexed by action], rng) to the same, each row seen through a random symmetry
    symmetry: Callable[..., tuple[np.ndarray, list[np.ndarray]]] | None = None
    bots: dict[str, Callable[[np.ndarray], np.ndarray]] = field(default_factory=dict)  # further ones, for bot:NAME
    # In Python, as a Python game's methods of these names, with the state first and a seat's number for an agent.
    redeal: Callable[[State, int, np.random.Generator], None] | None = None
    view: Callable[[State, int], Any] | None = None
    stats: Callable[[State], Any] | None = None

    @property
    def sides(self) -> np.ndarray:
        """By seat, what `winner` is when it wins."""
        return np.array(self.teams or range(len(self.seats)))


def state_type(source: str, fields: list[tuple[Any, ...]]) -> np.dtype:
    """A game's own fields, after those that every game has. `source` is the game's `__file__`.

    numba checks only a function's own file before it reuses cached code. A field named after the checksum of the
    game's file makes an edit there recompile the shared code too. Cached code also names its module and file.
    """
    caller = inspect.stack(0)[1]
    for name, kind, *shape in fields:
        if (own := np.dtype((kind, *shape) if shape else kind)).shape and own.base.kind not in "iufV":
            raise UserError(
                f'File "{caller.filename}", line {caller.lineno}: the field `{name}` is an array of {own.base}, which '
                "numba cannot hold in a state. Use numbers, such as np.int8. For flags, write `flags == 0` in place of "
                "`~flags`, and `flags == 1` as an index."
            )
    module = caller.frame.f_globals["__name__"]
    code = b"".join(Path(file).read_bytes() for file in (source, __file__, rule_checks.__file__))
    checksum = zlib.crc32(code + ascii((module, source)).encode())
    common = [("rng", np.uint64), ("mover", np.int16), ("winner", np.int16), ("over", np.bool_)]
    return np.dtype([*common, (f"rules_{checksum}", np.int8), *fields], align=True)


def as_record(states: np.ndarray, index: int = 0) -> State:
    """For a game's Python functions, which may then write `state.field` as its rules do."""
    return states.view(np.recarray)[index]


def steered_type(dtype: np.dtype) -> np.dtype:
    """The same, for a state whose draws are chosen. See rule_chance.py."""
    own = [(name, dtype[name]) for name in dtype.names or ()]
    return np.dtype([*own, ("steered_count", np.int64), ("steered_draws", np.float64, (MOST_DRAWS,))], align=True)


def start(state: State) -> None:
    """Set up a new episode."""
    raise NotImplementedError("only compiled code can call this")


def play(state: State, action: Any) -> None:
    """Play the mover's action, or every seat's. Set `mover` and `over`, and `winner` (a team) or else `returns`."""
    raise NotImplementedError("only compiled code can call this")


def allow(state: State, mask: np.ndarray) -> None:
    """Set the mover's legal actions in a mask that starts clear."""
    raise NotImplementedError("only compiled code can call this")


def legal(state: State) -> int:
    """In place of `allow`, and faster, for up to 63 actions: the mover's legal ones, one bit each."""
    raise NotImplementedError("only compiled code can call this")


def observe(state: State, seat: int, out: np.ndarray) -> None:
    """Write what the seat sees into a flat row of zeros. A grid goes row by row, with each cell's planes together."""
    raise NotImplementedError("only compiled code can call this")


def score(state: State, seat: int) -> float:
    """Optional: the seat's points so far, from which training may learn."""
    raise NotImplementedError("only compiled code can call this")


def implements(rule: Callable[..., Any], dtype: np.dtype) -> Callable[[Any], Any]:
    """Decorate a game's version of `rule`; it can then also be called directly. Its indices are always checked."""

    def register(generic: Callable[..., Any], function: Any) -> None:
        def choose(*arguments: Any) -> Any:
            return function if arguments[0] in (from_dtype(dtype), from_dtype(steered_type(dtype))) else None

        is_ours = function.__module__ == __name__
        overload(generic, jit_options={} if is_ours else rule_checks.CHECKED, strict=False)(choose)

    def decorate(function: Any) -> Any:
        register(rule, function)
        if rule is legal:
            register(allow, _allow_bits)
        if rule in (legal, allow):
            register(_random_move, _random_among_bits if rule is legal else _random_in_mask)
            register(_has_bits, (lambda state: True) if rule is legal else (lambda state: False))
            register(_legal_bits, function if rule is legal else (lambda state: 0))
        _IMPLEMENTED.setdefault(dtype, {})[rule.__name__] = checked = njit(cache=True, **rule_checks.CHECKED)(function)
        return checked

    return decorate


def _begin(state: State) -> None:
    """`start`, after the common fields have been cleared."""
    raise NotImplementedError("only compiled code can call this")


@overload(_begin, strict=False)
def _choose_begin(state: Any) -> Any:
    def plain(state: State) -> None:
        state.mover, state.winner, state.over = 0, NOBODY, False
        start(state)

    def with_returns(state: State) -> None:
        state.mover, state.winner, state.over = 0, NOBODY, False
        state.returns[:] = 0
        start(state)

    return with_returns if "returns" in state.fields else plain


@njit(cache=True, inline="always")
def _check_mover(state: State, seats: int) -> None:
    """Before one of our own arrays, which are unchecked, is indexed by it."""
    if np.uint64(state.mover) >= np.uint64(seats):  # a negative one becomes huge
        raise ValueError("the rules set `mover` to a number that is no seat")


def _earned(state: State, seat: int, sides: np.ndarray) -> float:
    """The seat's return so far."""
    raise NotImplementedError("only compiled code can call this")


@overload(_earned, strict=False)
def _choose_earned(state: Any, seat: Any, sides: Any) -> Any:
    def by_winner(state: State, seat: int, sides: np.ndarray) -> float:
        return 0.0 if not state.over or state.winner == NOBODY else 1.0 if sides[seat] == state.winner else -1.0

    def by_returns(state: State, seat: int, sides: np.ndarray) -> float:
        return np.float64(state.returns[seat])

    return by_returns if "returns" in state.fields else by_winner


def _add_scores(state: State, arrays: Any, game: int, is_before: bool) -> None:
    """Called before and after a move, it leaves what that added in `arrays.points`, if the game has `score`."""
    raise NotImplementedError("only compiled code can call this")


@overload(_add_scores, strict=False, inline="always")
def _choose_add_scores(state: Any, arrays: Any, game: Any, is_before: Any) -> Any:
    def add(state: State, arrays: Any, game: int, is_before: bool) -> None:
        for seat in range(arrays.points.shape[1]):
            arrays.points[game, seat] = score(state, seat) - arrays.points[game, seat] * (1 - is_before)

    has_score = any("score" in own and from_dtype(dtype) == state for dtype, own in _IMPLEMENTED.items())
    return add if has_score else lambda state, arrays, game, is_before: None


def _steered_draw(state: State) -> float:
    """The next of a steered state's draws. Otherwise -1, which for a plain state is a constant."""
    raise NotImplementedError("only compiled code can call this")


@overload(_steered_draw, strict=False)
def _choose_steered_draw(state: Any) -> Any:
    def steered(state: State) -> float:
        state.steered_count += 1
        return state.steered_draws[state.steered_count - 1] if state.steered_count <= MOST_DRAWS else -1.0

    return steered if "steered_draws" in state.fields else lambda state: -1.0


def _has_bits(state: State) -> bool:
    """Whether the game has `legal`, as a constant."""
    raise NotImplementedError("only compiled code can call this")


def _legal_bits(state: State) -> int:
    """`legal`, or 0 if the game has `allow`, so that code for both kinds compiles."""
    raise NotImplementedError("only compiled code can call this")


def _random_move(state: State, scratch: np.ndarray) -> int:
    """A legal action, uniformly. `scratch` is a mask that may be overwritten."""
    raise NotImplementedError("only compiled code can call this")


def _random_among_bits(state: State, scratch: np.ndarray) -> int:
    return random_bit(state, legal(state))


def _random_in_mask(state: State, scratch: np.ndarray) -> int:
    scratch[:] = False
    allow(state, scratch)
    skipped = random_below(state, int(np.count_nonzero(scratch)))
    for action in range(len(scratch)):
        skipped -= scratch[action]
        if skipped < 0:
            return action
    raise ValueError("the game is not over, but `allow` allows nothing")


def _allow_bits(state: State, mask: np.ndarray) -> None:
    bits = legal(state)
    for action in range(len(mask)):
        mask[action] = bits >> action & 1


@njit(cache=True)
def random_unit(state: State) -> float:
    """A uniform number from 0 to 1, from the state's own stream (SplitMix64)."""
    chosen = _steered_draw(state)
    if chosen >= 0:
        return chosen
    state.rng += np.uint64(0x9E3779B97F4A7C15)
    z = state.rng
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@njit(cache=True)
def random_below(state: State, count: int) -> int:
    """A whole number from 0 to `count` - 1, uniformly."""
    return int(random_unit(state) * count)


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
