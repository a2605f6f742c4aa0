"""One Python game at a time, whichever API it has, made to look like any other."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from arena.common.user_code import their_traceback
from arena.games.views import Fields, as_view

# What a game may say about itself in `metadata`.
DECLARED_TRAITS = (
    "competitive", "perfect_information", "teams", "mirrored", "chance", "moves_seen", "copyable", "single_player",
    "stakes_vary", "fair_copies", "symmetric", "symmetries", "forgets", "lines", "axes", "move", "observation",
)  # fmt: skip
_NUMBERS = (int, float, np.number)


@dataclass(slots=True)
class Step:
    """What happened, by seat. The episode is over when nobody is left to act."""

    views: dict[int, tuple[Any, Any]] = field(default_factory=dict)  # who acts now: (observation, mask or None)
    rewards: dict[int, float] = field(default_factory=dict)
    terminated: list[int] = field(default_factory=list)
    truncated: dict[int, Any] = field(default_factory=dict)  # to the seat's last observation
    infos: dict[int, Any] = field(default_factory=dict)  # of those who just moved


class Adapter(ABC):
    seats: list[str]
    observation_spaces: list[spaces.Space]
    action_spaces: list[spaces.Space]
    turn_based = False
    api = ""
    mask_source = ""  # where a mask has been found, in words
    reads_lists = True  # until a list of legal moves proves not to be of actions
    can_be_asked = False  # for any seat's view at any time
    seats_wait = False  # a seat has been asked with the others, but had no legal action

    def __init__(self, env: Any) -> None:
        self.env, self.traits = env, read_traits(env)
        self.notes: set[str] = set()  # what has been seen that the game's author should change

    @abstractmethod
    def reset(self, seed: int) -> Step: ...

    @abstractmethod
    def step(self, actions: dict[int, Any]) -> Step: ...

    def render(self) -> Any:
        return self.env.render() if getattr(self.env, "render_mode", None) in ("rgb_array", "ansi") else None

    def observe(self, seat: int) -> Any:
        """The seat's observation now, where the game gives one at any time."""
        return None

    def view_of(self, seat: int) -> tuple[Any, Any] | None:
        """The seat's observation and mask now, if the game `can_be_asked`."""
        return None

    def join(self, given: dict[int, Any] | None = None) -> dict[int, Any]:
        """Take up a game that is under way, without changing it. Returns its movers' views, as far as they are known.

        `given` are those that its player has at hand.
        """
        movers = given or {} if self.turn_based else range(len(self.seats))
        return {seat: (given or {}).get(seat) or self.view_of(seat) for seat in movers}

    @property
    def redealer(self) -> Any:
        """The game's own `redeal(agent, rng)`, if it has one."""
        owners = [layer for layer in layers(self.env) if hasattr(type(layer), "redeal")]
        return owners[0].redeal if owners else None

    def redeal(self, seat: int, rng: np.random.Generator) -> None:
        self.redealer(getattr(self, "agents", self.seats)[seat], rng)

    @property
    def scorer(self) -> Any:
        """The game's own `scores()`, if it has one."""
        owners = [layer for layer in layers(self.env) if callable(getattr(type(layer), "scores", None))]
        return owners[0].scores if owners else None

    def own_view(self, seat: int) -> Fields | str | None:
        """What a person in this seat is shown, as labelled fields or as text: the game's `view(agent)`, if any."""
        return as_view(self._optional("view", getattr(self, "agents", self.seats)[seat]))

    def stats(self) -> Any:
        """What the game's own `stats()` gives, if it has one."""
        return self._optional("stats")

    def _optional(self, name: str, *arguments: Any) -> Any:
        method = getattr(getattr(self.env, "unwrapped", self.env), name, None)
        return method(*arguments) if callable(method) else None

    def move_names(self, seat: int, actions: list[int]) -> list[str] | None:
        """From the game's `action_names`, a list or a function of the action, if it has them."""
        names = getattr(getattr(self.env, "unwrapped", None), "action_names", None)
        return names and [names(action) if callable(names) else names[action] for action in actions]

    def close(self) -> None:
        """It never raises: the game has been played by now, and an error of its own may be on its way out."""
        try:
            if hasattr(self.env, "close"):
                self.env.close()
        except (Exception, SystemExit) as error:
            cure = "Training goes on without it. Make it release only what was opened"
            self.notes.add(f"`close` failed. {cure}:\n{their_traceback(error)}")


def start(env: Any, seed: int) -> tuple[Any, Any]:
    """Reset a game whose API gives the first observation and `info`."""
    result = env.reset(seed=seed)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping | list | tuple | None)):
        raise ValueError("`reset` must return (observation, info)")
    return result


def pays(reward: Any) -> bool:
    """False only for a plain zero; anything odd goes on to be checked where the seat can be named."""
    return not (isinstance(reward, _NUMBERS) and reward == 0)


def layers(env: Any) -> Iterator[Any]:
    """A game's wrappers from the outside in, and then the game."""
    seen = set()
    while hasattr(env, "reset") and id(env) not in seen:
        seen.add(id(env))
        yield env
        fields = getattr(env, "__dict__", {})
        env = fields.get("env", fields.get("aec_env"))


def read_traits(env: Any) -> dict[str, Any]:
    """What any layer declares. Wrappers often bring metadata of their own."""
    traits: dict[str, Any] = {}
    for layer in layers(env):
        metadata = getattr(layer, "metadata", None) or {}
        traits = {key: metadata[key] for key in DECLARED_TRAITS if key in metadata} | traits
    return traits
