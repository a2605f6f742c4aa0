"""A plain class, which imports and inherits nothing. docs/own-game.md says what it has."""

import inspect
import random
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from arena.errors import UserError, did_you_mean
from arena.games.adapters.base import DECLARED_TRAITS, Adapter, Step
from arena.games.adapters.plain_form import fault, form_of
from arena.games.axes import EXAMPLE
from arena.games.views import Fields, as_view

METHODS, FIELDS = ("legal_moves", "play", "result", "observe"), ("players", "turn", "metadata")
MANUAL = "docs/own-game.md shows a whole one."
TAKES_RNG = "must take `rng` first, a random.Random for all the game's chance, even if it has none"
_WHOLE = int, np.integer
# By library: its methods that do the work of METHODS.
OTHER_STYLES = {
    "alpha-zero-general": ("getValidMoves", "getNextState", "getGameEnded", "getCanonicalForm"),
    "muzero-general": ("legal_actions", "step", "to_play"),
    "easyAI": ("possible_moves", "make_move", "is_over"),
}


class Plain(Adapter):
    """`env` is the game being played, and `make(rng)` sets up another."""

    api, mask_source, turn_based, can_be_asked = "plain class", "legal_moves()", True, True

    def __init__(self, make: Callable[[random.Random], Any], game: Any = None) -> None:
        super().__init__(game := make(random.Random(0)) if game is None else game)
        _check_members(game)
        self.seats = [f"player_{seat}" for seat in range(game.players)]
        self._mover()
        self.make, self.form = make, form_of(game)
        self.traits = {key: game.metadata[key] for key in DECLARED_TRAITS if key in game.metadata}
        if "symmetries" in self.traits:
            self.traits["symmetries"] = [self.form.symmetry(*pair) for pair in self.traits["symmetries"]]
        self.observation_spaces = [self.form.observation_space] * game.players
        self.action_spaces = [self.form.action_space] * game.players

    def reset(self, seed: int) -> Step:
        self.env = self.make(random.Random(seed))
        return self._reached()

    def step(self, actions: dict[int, Any]) -> Step:
        (action,) = actions.values()
        self.env.play(self.form.moves[action])
        return self._reached()

    def join(self, given: dict[int, Any] | None = None) -> dict[int, Any]:
        return self._reached().views

    def observe(self, seat: int) -> Any:
        seen = self.env.observe(seat)
        try:
            return self.form.observation(seen)
        except ValueError as error:
            raise fault(self.env.observe, str(error)) from None

    def view_of(self, seat: int) -> tuple[Any, Any]:
        moves = seat == self.env.turn and self.env.result() is None
        return self.observe(seat), self.form.mask(self.env) if moves else None

    @property
    def redealer(self) -> Any:
        return getattr(self.env, "redeal", None)

    def redeal(self, seat: int, rng: np.random.Generator) -> None:
        self.env.redeal(seat, random.Random(int(rng.integers(2**63))))

    @property
    def scorer(self) -> Any:
        """It outlasts `env`."""
        return (lambda: self.env.scores()) if callable(getattr(self.env, "scores", None)) else None

    def own_view(self, seat: int) -> Fields | str | None:
        return as_view(self._optional("view", seat))

    def move_names(self, seat: int, actions: list[int]) -> list[str]:
        return list(map(self.form.name, actions))

    def close(self) -> None:
        """A method of that name would be one of its rules."""

    def _reached(self) -> Step:
        if (result := self.env.result()) is None:
            seat = self._mover()
            return Step({seat: (self.observe(seat), self.form.mask(self.env))})
        with suppress(TypeError, ValueError):
            if not isinstance(result, Mapping | str) and len(pay := list(map(float, result))) == len(self.seats):
                return Step({}, dict(enumerate(pay)), list(range(len(pay))))
        wanted = f"None until the game ends, and then a list with a number for each of the {len(self.seats)} seats"
        raise fault(self.env.result, f"It gave {result!r:.80}, but it must give {wanted}.")

    def _mover(self) -> int:
        turn = self.env.turn
        if isinstance(turn, _WHOLE) and 0 <= turn < len(self.seats):
            return int(turn)
        raise ValueError(f"`turn` is {turn!r:.80}, but it must be a seat's number, from 0 to {len(self.seats) - 1}.")


def plain_game(factory: Callable[..., Any], kwargs: dict[str, Any]) -> Plain | None:
    """If the factory is a plain class, or a function that takes `rng` as one does."""
    first = None
    with suppress(TypeError, ValueError):  # it may have no signature
        first = next(iter(inspect.signature(factory).parameters.values()), None)
    is_needed = first and first.default is first.empty and first.name not in kwargs
    is_an_env = hasattr(factory, "reset") and hasattr(factory, "step")
    if not ((hasattr(factory, "legal_moves") and not is_an_env) or (first and is_needed and first.name == "rng")):
        return None
    if not (first and first.kind <= first.POSITIONAL_OR_KEYWORD and (is_needed or first.name == "rng")):
        raise UserError(f"`__init__` {TAKES_RNG}: def __init__(self, rng). {MANUAL}")
    return Plain(partial(factory, **kwargs))


def refuse_other_styles(kind: Any) -> None:
    """For a class that fits no API."""
    for library, theirs in OTHER_STYLES.items():
        if all(hasattr(kind, name) for name in theirs):
            raise UserError(
                f"{kind.__name__} is in the style of {library} ({', '.join(theirs)}), which is not supported. "
                f"Its rules fit a plain class, with {', '.join(METHODS)}. {MANUAL}"
            ) from None


def _check_members(game: Any) -> None:
    name = type(game).__name__
    if missing := [one for one in (*METHODS, *FIELDS) if not hasattr(game, one)]:
        refuse_other_styles(type(game))
        own = [one for one in dir(game) if one[0] != "_" and one not in (*METHODS, *FIELDS)]
        hint = did_you_mean(missing[0], own).replace("Did you mean", "Is that its")
        raise UserError(f"{name} has no {' and no '.join(missing)}, which a plain class needs.{hint} {MANUAL}")
    for method in (method for method in METHODS if not callable(getattr(game, method))):
        raise UserError(f"{name}.{method} must be a method, but it is {getattr(game, method)!r:.80}. Rename that.")
    if not isinstance(game.players, _WHOLE) or game.players < 1:
        raise UserError(f"{name}.players is {game.players!r:.80}, but it must be the number of seats.")
    arrays = isinstance(game.metadata, Mapping) and "move" in game.metadata and game.metadata.get("observation")
    if not (arrays and isinstance(arrays, Mapping)):
        raise UserError(f"{name}.metadata needs a 'move', and a dict under 'observation', as in {EXAMPLE}. {MANUAL}")
