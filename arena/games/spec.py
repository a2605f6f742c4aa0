"""Everything that the rest of the project knows about a game, as plain data."""

import re
from dataclasses import asdict, dataclass
from typing import Any

from arena.games.layout import Layout


@dataclass
class GameSpec:
    env_id: str
    env_kwargs: dict[str, Any]
    seats: list[str]
    layout: Layout
    teams: list[int]  # by seat, numbered from 0
    identities: list[int]  # by seat: which role the network is told that it has
    turn_based: bool
    compiled: bool  # a built-in game
    small_tree: bool  # an OpenSpiel game that is stepped from a table
    competitive: bool
    win_or_lose: bool  # returns are -1, 0 or 1, so those of different roles can be compared
    perfect_information: bool  # known, or judged from a board that always starts alike
    starts_alike: bool
    mirrored: bool  # the board plays the same flipped left to right, and the actions are its columns
    typical_length: int  # steps in an episode of random play
    time_limited: bool  # such episodes are mostly cut short, not ended
    frame_ready_kwargs: dict[str, Any]  # arguments without which the game draws no picture

    @property
    def num_seats(self) -> int:
        return len(self.seats)

    @property
    def fast(self) -> bool:
        """Whether a step costs next to nothing beside the network."""
        return self.compiled or self.small_tree

    @property
    def open_spiel(self) -> bool:
        return self.env_id.startswith("openspiel/")

    @property
    def roles(self) -> list[str]:
        return [role_of(seat) for seat in self.seats]

    @property
    def num_identities(self) -> int:
        """The width of the network's role input; 0 where it needs none."""
        return max(self.identities) + 1 if any(self.identities) else 0

    @property
    def suits_openings(self) -> bool:
        return self.turn_based and self.perfect_information and self.starts_alike and self.num_seats > 1

    def plays_like(self, other: "GameSpec") -> bool:
        """Whether a network made for `other` fits this game's seats, observations and actions."""

        def shape(spec: GameSpec) -> tuple[Any, ...]:
            layout = spec.layout
            return spec.num_seats, layout.grid_shape, layout.vector_size, layout.frames, layout.actions

        return shape(self) == shape(other)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "GameSpec":
        return cls(**{**data, "layout": Layout(**data["layout"])})


def role_of(seat: str) -> str:
    """A seat's name without its number: `red_0` has the role `red`."""
    return re.sub(r"[_\- ]?\d+$", "", seat)


def numbered(labels: list[Any]) -> list[int]:
    """Labels as 0, 1, 2... in order of first appearance."""
    numbers: dict[Any, int] = {}
    return [numbers.setdefault(label, len(numbers)) for label in labels]
