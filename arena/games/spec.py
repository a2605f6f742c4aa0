"""Everything that the rest of the project knows about a game, as plain data."""

import copy
import itertools
import re
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from arena.games.layout import Layout

LONGEST_BLUFF = 8  # steps of random play
FEW_CHOICES = 6  # as in betting, where always making one of them is a strategy


@dataclass(kw_only=True)
class GameSpec:
    env_id: str
    env_kwargs: dict[str, Any]
    seats: list[str]
    layout: Layout
    teams: list[int]  # by seat, numbered from 0
    identities: list[int]  # by seat: which role the network is told that it has
    turn_based: bool
    compiled: bool  # its rules are
    small_tree: bool = False  # an OpenSpiel game that is stepped from a table
    competitive: bool = False
    win_or_lose: bool  # returns are -1, 0 or 1, so those of different roles can be compared
    perfect_information: bool = False  # nothing is hidden from any seat
    starts_alike: bool
    mirrored: bool  # the board plays the same flipped left to right, and the actions are its columns
    typical_length: int  # steps in an episode of random play
    time_limited: bool = False  # such episodes are mostly cut short, not ended
    frame_ready_kwargs: dict[str, Any] = field(default_factory=dict)  # without which the game draws no picture
    # Descriptions stored by version 0.1 lack the rest.
    api: str = ""  # the convention that it follows
    chance: bool | None = None  # None where it was not tested
    moves_seen: bool | None = None
    copyable: bool | None = None
    single_player: bool | None = None  # declared, for a game that looks as if one `step` played several sides
    evidence: dict[str, str] = field(default_factory=dict)  # for each trait, in words
    mask_source: str = ""  # where the game keeps its mask, if it has one
    needs_mask: bool = False  # a policy must not be asked to act without it
    prescaled: bool | None = None  # observations lie from -1 to 1, whatever their spaces say
    reward_gain: float = 1.0  # what is learnt from is the reward times this
    global_random: bool = False  # it draws from `random` or `np.random`
    old_selector: bool = False  # it calls PettingZoo's `agent_selector`
    atari: bool = False
    stakes_vary: bool | None = None  # some wins are worth more than others, so players are judged by their returns
    stake: float = 1.0  # what a win is usually worth
    symmetric: bool | None = None
    symmetries: list[list[list[int]]] = field(default_factory=list)  # see symmetries.py
    odd_entries: list[int] = field(default_factory=list)  # if symmetries fit all but some entries, those left in place
    counts: list[list[float]] = field(default_factory=list)  # entries that count: place, least, step, many
    markers: list[int] = field(default_factory=list)  # planes of its board that show one piece which moves about
    lines: bool = False  # its board is played along rows, columns and diagonals
    played_cards: list[int] = field(default_factory=list)  # the vector's record of them: first entry, rows, cards
    deck: list[list[int]] = field(default_factory=list)  # the actions that are cards, by suit and rank
    card_planes: list[int] = field(default_factory=list)  # the entries at which a flag for each of those begins
    axes: dict[str, Any] = field(default_factory=dict)  # the `sizes`, `move` and `arrays` of its named axes
    fair_copies: bool | None = None  # a copy with fresh chance holds nothing that a player does not know
    chance_in_play: bool = False  # there may be chance after the start; only some built-in games are known to have none
    constant_sum: float | None = None  # of two teams' returns, if it never changes and is paid at the end
    views_recur: bool = True  # two moments of one episode may look alike, so a look does not name a position
    few_positions: bool = True  # random play often meets one that it has met before
    forgets: bool | None = None  # an observation leaves out something that matters, and that its seat has seen
    independent: bool | None = None  # no seat's pay depends on another's moves; only a run's own games can show it
    return_spread: float = 1.0  # the standard deviation of returns in random play
    par_return: float = 0.0  # rivals' mean return in random play, if it is a loss that only the end pays
    ends: bool = True  # an episode of random play was seen to
    pays_late: bool = False  # a seat may be paid after it has finished, so its episode lasts as long as the game's
    keeps_score: bool = False  # it has a `scores()` that works
    redeals: bool = False  # it can redraw what a seat does not know, by a method that has passed its tests
    disproved: list[str] = field(default_factory=list)  # traits against which play found a secret or a counterexample
    corrected: list[str] = field(default_factory=list)  # traits whose first guess a run's own games overturned
    unsure: list[str] = field(default_factory=list)  # traits that are only the safer guess
    fingerprint: str = ""  # of its source, where that is known
    step_seconds: float = field(default=0.0, compare=False)  # here and now; never stored, and it never steers learning

    def __post_init__(self) -> None:
        if not self.api:  # version 0.1 went by these
            self.atari = self.atari or bool(self.layout.frames.get("grey"))
            self.api = "OpenSpiel" if self.env_id.startswith("openspiel/") else ""
            if (self.compiled or self.open_spiel) and self.win_or_lose and max(self.teams) == 1:
                self.constant_sum = 0.0
        if self.prescaled is None:
            self.prescaled = self.compiled or self.open_spiel

    @property
    def num_seats(self) -> int:
        return len(self.seats)

    @property
    def fast(self) -> bool:
        """Whether a step costs next to nothing beside the network."""
        return self.compiled or self.small_tree

    @property
    def pace(self) -> str:
        """What a step costs and how much luck it holds, as a row of the defaults' BATCHES. A duel is an open one."""
        if self.fast:
            return "fast duel" if self.kind == "open duel" else "fast bluff" if self.kind == "bluff" else "fast"
        if self.layout.kind == "picture":
            return "pictures, alone" if self.num_seats == 1 else "pictures"
        if self.num_seats > 16 and not self.turn_based:  # in turns, a step is one decision however many seats there are
            return "crowd"
        if self.kind == "open duel":
            return "OpenSpiel duel" if self.open_spiel else "Python duel"
        if self.kind == "cards" and self.open_spiel and len(self.symmetries) > 1:
            return "tied suits"
        if (self.turn_based and self.num_seats > 1) or (self.competitive and not self.time_limited):
            return "OpenSpiel luck" if self.open_spiel else "Python luck"
        return "Python rivals" if self.competitive else "Python team"

    @property
    def kind(self) -> str:
        """What the game asks of a learner, as a row of the defaults' SCHEMES."""
        if self.num_seats == 1 or self.independent:
            return "alone"
        if not self.competitive:
            return "team of turns" if self.turn_based else "team"
        if self.perfect_information:
            return "open duel" if self.turn_based else "open match"
        is_short = self.typical_length <= LONGEST_BLUFF
        if is_short and self.layout.discrete and not (self.layout.grid_shape or self.forgets):
            return "bluff" if self.small_tree or self.few_positions else "hidden match"
        return "cards" if self.turn_based else "scouting" if self.forgets else "hidden match"

    @property
    def needs_mixing(self) -> bool:
        """An argmax cannot bluff, and partners that take theirs at the same time may wait for each other for ever."""
        if self.independent:
            return False
        return not self.perfect_information if self.competitive else self.kind == "team" and self.layout.discrete

    @property
    def is_a_bet(self) -> bool:
        """Stakes vary in a hidden game of few choices or moves, where what beats weak play most is easily exploited."""
        is_small = self.layout.choices <= FEW_CHOICES or self.typical_length <= LONGEST_BLUFF
        return bool(self.competitive and self.stakes_vary and self.needs_mixing and is_small)

    @property
    def bluffs(self) -> bool:
        """Whether a rival would gain much by knowing a player's habits."""
        return self.kind == "bluff" or self.is_a_bet

    @property
    def suits_a_critic(self) -> bool:
        """Whether a seat's return hangs on what its partners see, and a network can afford to look at all of that."""
        return self.kind == "team" and self.pace in ("fast", "Python team")

    @property
    def extra_inputs(self) -> dict[str, Any]:
        """What was found in it that adds to the built-in network."""
        names = "markers", "lines", "played_cards", "odd_entries", "deck", "card_planes", "axes"
        return {name: getattr(self, name) for name in names}

    @property
    def open_spiel(self) -> bool:
        return self.api == "OpenSpiel"

    @property
    def roles(self) -> list[str]:
        return [role_of(seat) for seat in self.seats]

    @property
    def num_identities(self) -> int:
        """The width of the network's role input; 0 where it needs none."""
        return max(self.identities) + 1 if any(self.identities) else 0

    @property
    def may_show_all(self) -> bool:
        """Whether a player may see the whole game. A secret that play has found overrules a declaration."""
        return self.perfect_information and self.fair_copies is not False

    @property
    def suits_openings(self) -> bool:
        return self.turn_based and self.perfect_information and self.starts_alike and self.num_seats > 1

    def plays_like(self, other: "GameSpec") -> bool:
        """Whether a network made for `other` fits this game's seats, observations and actions."""
        return not self.difference(other)

    def difference(self, other: "GameSpec") -> str:
        """How a network's inputs or outputs differ between this game and the other, in words; empty if they do not."""
        ours, theirs = self._as_a_network_sees_it(), other._as_a_network_sees_it()
        return "; ".join(
            f"{name} {ours[name]!s:.200}, not {theirs[name]!s:.200}" for name in ours if ours[name] != theirs[name]
        )

    def other_rules(self, other: "GameSpec") -> str:
        """How the rules that a player of this game learnt differ from the other's, in words; empty if they do not."""
        if self.env_kwargs != other.env_kwargs:
            return f"--env-kwargs {self.env_kwargs}, not {other.env_kwargs}"
        if self.fingerprint and other.fingerprint and self.fingerprint != other.fingerprint:
            return f"other source code (fingerprint {self.fingerprint}, not {other.fingerprint})"
        return ""

    def encoded_like(self, other: "GameSpec") -> "GameSpec":
        """This game with the preprocessing and scales that a player of `other` learnt with, if their spaces agree."""
        inputs: dict[str, Any] = other.extra_inputs | {"counts": other.counts}
        if self.extra_inputs != other.extra_inputs:  # which go with its symmetries
            kept = {"symmetric"} | ({"lines"} & self.evidence.keys())
            why = {name: other.evidence.get(name, "as it was saved") for name in sorted(kept)}
            inputs |= dict(symmetries=other.symmetries, symmetric=other.symmetric, evidence=self.evidence | why)
        if _has_flags_for_digits(other.layout, self.layout):
            return replace(
                self, layout=other.layout, prescaled=other.prescaled, reward_gain=other.reward_gain, **inputs
            )
        shapes = [[[part["shape"] for part in parts] for parts in spec.layout.parts] for spec in (self, other)]
        if shapes[0] != shapes[1] or self.layout.kind != other.layout.kind or self.compiled:
            return replace(self, **inputs) if self.layout.vector_size == other.layout.vector_size else self
        layout = replace(self.layout, parts=copy.deepcopy(self.layout.parts))
        if layout.frames and other.layout.frames:
            layout.frames, layout.grid_shape = other.layout.frames, other.layout.grid_shape
        for ours, theirs in zip(*(itertools.chain(*one.parts) for one in (layout, other.layout)), strict=True):
            for key in ("shift", "gain"):
                ours.pop(key, None)
                ours |= {key: theirs[key]} if key in theirs else {}
        prescaled = self.prescaled if other.compiled else other.prescaled
        return replace(self, layout=layout, prescaled=prescaled, reward_gain=other.reward_gain, **inputs)

    def _as_a_network_sees_it(self) -> dict[str, Any]:
        layout = self.layout
        return {
            "the number of seats is": self.num_seats,
            "the observation's grid is": tuple(layout.grid_shape) or "absent",
            "the size of the observation's vector is": layout.vector_size,
            "the preprocessing of pictures is": layout.frames or "none",
            "the observation's scales are": [(p["shift"], p["gain"]) for ps in layout.parts for p in ps if "gain" in p],
            "the actions are": layout.actions,
        }

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "step_seconds"}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "GameSpec":
        return cls(**{**data, "layout": Layout(**data["layout"])})


def _has_flags_for_digits(stored: Layout, layout: Layout) -> bool:
    """Whether the two read the same spaces, but a stored player has a flag for each value of a large choice."""

    def spaces(one: Layout) -> list[dict[str, Any]]:
        by_path = [{str(part["path"]): part for part in parts} for parts in one.parts]
        return [
            {
                path: [part["shape"], *part.get("digits", [part.get("starts"), part.get("counts")])]
                for path, part in own.items()
            }
            for own in by_path
        ]

    has_digits = [any("digits" in part for parts in one.parts for part in parts) for one in (stored, layout)]
    return has_digits == [False, True] and stored.actions == layout.actions and spaces(stored) == spaces(layout)


def role_of(seat: str) -> str:
    """A seat's name without its number: `red_0` has the role `red`."""
    return re.sub(r"[_\- ]?\d+$", "", seat)


def numbered(labels: list[Any]) -> list[int]:
    """Labels as 0, 1, 2... in order of first appearance."""
    numbers: dict[Any, int] = {}
    return [numbers.setdefault(label, len(numbers)) for label in labels]
