"""A game's traits as they are declared, overridden and put into words."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from arena.common.settings import setting
from arena.common.values import coerce
from arena.errors import UserError, did_you_mean
from arena.games.spec import GameSpec, numbered, role_of
from arena.games.text import listed

TITLES = {
    "teams": "Teams",
    "competitive": "Competitive",
    "stakes_vary": "Stakes vary",
    "chance": "Chance",
    "moves_seen": "Moves are seen",
    "perfect_information": "Perfect information",
    "copyable": "Copyable",
    "fair_copies": "Copies are fair",
    "symmetric": "Symmetric",
}
_EXPLAINED = {"single_player": "One player", **TITLES, "forgets": "The observation forgets"}
_EXPLAINED |= {"independent": "Each seat's pay is its own affair", "lines": "Played along lines"}
_ANSWERS = {
    ("competitive", False): "no (members are ranked by return)",
    ("stakes_vary", True): "yes (players are judged by mean return, not by wins)",
    ("independent", True): "yes, so nothing is gained by mixing",
    ("lines", True): "yes, so filters read them",
}
_OTHER_OVERRIDES = {"forgets": " [--memory, metadata['forgets']]", "independent": "", "lines": " [metadata['lines']]"}
UNSEEN = "moves are not seen"
UNDECLARED = "chance may hide cards; if all that it does is shown, as with dice, declare it"
ONE_REWARD = "each entry of its Tuple spaces is taken for a seat, but with one reward for all, play cannot tell"
BY_FLAG, BY_METADATA, BY_OPEN_SPIEL = "a flag says so", "its metadata says so", "OpenSpiel says so"
BUILT_INTO_IT, MIXED_MOTIVES, AS_SAVED = "it is built in", "nobody is a rival", "as it was saved"
FOLLOWS = "that follows from what is declared"
# How the evidence for a trait ends where it is no guess.
SETTLED = (
    *(BY_FLAG, BY_METADATA, BY_OPEN_SPIEL, BUILT_INTO_IT, MIXED_MOTIVES, FOLLOWS),
    *("there is one seat", "teams were named", "there is one team", "two seats that compete are two teams"),
)
OPENNESS = "perfect_information", "moves_seen", "fair_copies"  # if wrongly true, a player is shown a secret
AUDITED = "teams", "perfect_information", "symmetric", "forgets", "independent"
OVERRIDES = (*TITLES, "single_player")  # each is a flag and a key of `metadata`


@dataclass(kw_only=True)
class TraitArgs:
    # The flags that override a game's traits, in scripts and tools alike.
    teams: tuple[str, ...] = setting((), fixed=True)
    """a team for each seat (0 1 0 1), or the seats of each team (a,c b,d); by default found by play"""
    competitive: bool | None = setting(None, fixed=True)
    """whether one side's gain is another's loss; by default found by play, or true if --teams names two"""
    stakes_vary: bool | None = setting(None, fixed=True)
    """whether some wins are worth more, so that mean returns are judged and not wins; by default found by play"""
    chance: bool | None = setting(None, fixed=True)
    """whether the game has any; by default found by play"""
    moves_seen: bool | None = setting(None, fixed=True)
    """whether every seat sees the others' moves; by default found by play"""
    perfect_information: bool | None = setting(None, fixed=True)
    """whether nothing is hidden; by default, if there is no chance and moves are seen"""
    copyable: bool | None = setting(None, fixed=True)
    """whether a game under way can be copied; by default found by play"""
    fair_copies: bool | None = setting(None, fixed=True)
    """whether a copy with fresh chance holds no secret, such as a shuffled deck; by default found by play"""
    symmetric: bool | None = setting(None, fixed=True)
    """false keeps training from using the game's symmetries; by default they are found or checked by play"""
    single_player: bool | None = setting(None, fixed=True)
    """true for a Gymnasium game that only looks like several players, by its turns or its Tuple spaces"""


class Reading(NamedTuple):
    value: Any
    why: str
    sure: bool = True  # if not, it is the safer guess, and a run says so
    disproves: bool = False  # play has found a secret or a counterexample, which no declaration can talk away


def overrides_in(args: TraitArgs) -> dict[str, Any]:
    return {name: value for name in OVERRIDES if (value := getattr(args, name)) not in (None, ())}


def traits_of(spec: GameSpec) -> dict[str, Any]:
    """Its traits as declarations. It has been accepted once, so it is not suspected of playing several sides again."""
    traits = {name: value for name in TITLES if (value := getattr(spec, name)) is not None}
    return traits | {"single_player": spec.num_seats == 1}


def flagged(spec: GameSpec) -> dict[str, Any]:
    """The traits that flags gave it."""
    return {name: getattr(spec, name) for name in OVERRIDES if spec.evidence.get(name, "").endswith(BY_FLAG)}


def is_guessed(spec: GameSpec, name: str) -> bool:
    """Whether only play speaks for this trait, so that more play may contradict it."""
    return not spec.evidence.get(name, "").endswith(SETTLED) if spec.evidence else not spec.compiled


def is_open_by_guess(spec: GameSpec) -> bool:
    """Whether the game may yet hold a secret that play has not met. OpenSpiel says which of its games do."""
    return spec.may_show_all and not spec.open_spiel and is_guessed(spec, "perfect_information")


def declared(given: Mapping[str, Any], seats: list[str], why: str) -> dict[str, Reading]:
    """What one source (the flags, or `metadata`) says, and what follows from that."""
    readings = {}
    for name in given.keys() & OVERRIDES:
        value = _read_teams(given[name], seats) if name == "teams" else read_truth(name, given[name])
        readings[name] = Reading(value, why)
    values = {name: reading.value for name, reading in readings.items()}
    if "teams" in values:
        several = any(values["teams"])
        if values.get("competitive") and not several:
            raise UserError("--competitive needs at least two teams, but all seats are on one.")
        readings.setdefault("competitive", Reading(several, "teams were named" if several else "there is one team"))
    if values.get("perfect_information"):
        if values.get("moves_seen") is False:
            raise UserError("Perfect information needs moves that are seen. Drop one of those two declarations.")
        readings.setdefault("moves_seen", Reading(True, "that follows from perfect information"))
    if values.get("moves_seen") is False:
        readings.setdefault("perfect_information", Reading(False, UNSEEN))
    return readings


def with_readings(spec: GameSpec, readings: Mapping[str, Reading]) -> GameSpec:
    values = {name: reading.value for name, reading in readings.items()}
    spec = replace(spec, **values, evidence=spec.evidence | {name: reading.why for name, reading in readings.items()})
    spec.disproved = sorted({*spec.disproved, *(name for name, reading in readings.items() if reading.disproves)})
    spec.unsure = sorted({*spec.unsure} - readings.keys() | {name for name, one in readings.items() if not one.sure})
    symmetric = readings.get("symmetric")
    if symmetric and not symmetric.value and (symmetric.disproves or symmetric.why in (BY_FLAG, BY_METADATA)):
        spec.mirrored, spec.symmetries = False, []
    if spec.competitive and not any(spec.teams):
        if spec.num_seats == 1:
            raise UserError("--competitive needs at least two teams, but the game has one seat.")
        spec.teams, spec.evidence["teams"] = list(range(spec.num_seats)), "a competitive game needs more than one"
    return spec


def corrections(before: GameSpec, after: GameSpec) -> list[str]:
    """The traits that differ enough to change how the game is learnt."""
    return [name for name in AUDITED if (getattr(before, name) or None) != (getattr(after, name) or None)]


def corrections_in_words(before: GameSpec, after: GameSpec) -> list[str]:
    return [f"Play has corrected a guess. {line}" for line in explain(after, only=corrections(before, after))]


def in_a_line(spec: GameSpec) -> str:
    if spec.num_seats == 1:
        return "Game: one seat."
    sides = f"{teams_in_words(spec)} compete" if spec.competitive else f"{spec.num_seats} seats that do not compete"
    if not spec.turn_based and spec.evidence.get("perfect_information", "").endswith(UNSEEN):  # and for no other cause
        return f"Game: {sides}; they move at once, so each chooses without seeing the others' choices."
    hidden = "nothing is hidden" if spec.perfect_information else "something may be hidden"
    return f"Game: {sides}; they {'take turns' if spec.turn_based else 'move at once'}, and {hidden}."


def explain(spec: GameSpec, only: Container[str] = (*_EXPLAINED, "mask", "axes", "scores")) -> list[str]:
    """A line for each trait, with its evidence and its override, and one for the mask."""
    is_moot = dict.fromkeys(("teams", "competitive", "moves_seen"), spec.num_seats == 1)
    is_moot["single_player"] = spec.evidence.get("single_player") != ONE_REWARD
    is_moot |= {"stakes_vary": not spec.competitive, "lines": "lines" not in spec.evidence}
    lines = []
    for name, title in _EXPLAINED.items():
        value: Any = teams_in_words(spec) if name == "teams" else getattr(spec, name)
        if name not in only or is_moot.get(name) or (value is None and name not in spec.evidence):
            continue
        answer = _ANSWERS.get((name, value)) or {True: "yes", False: "no", None: "not tested"}.get(value, value)
        override = _OTHER_OVERRIDES.get(name, f" [--{name.replace('_', '-')}, metadata['{name}']]")
        lines.append(
            f"{title}: {answer}; {spec.evidence.get(name, AS_SAVED)}.{override * (name not in spec.disproved)}"
        )
    if spec.axes and "axes" in only:
        lines.append(f"Named axes: a move is {spec.evidence.get('axes', AS_SAVED)}. [metadata['move']]")
    if spec.keeps_score and "scores" in only:
        lines.append("Points: it has `scores()`, so the PPO scripts learn from the lead at first. [--points-coef]")
    if not spec.ends:
        steps = f"{spec.typical_length:,} steps"
        lines.append(f"No episode was seen to end, so a match is judged by its returns after {steps}.")
    if spec.mask_source and "mask" in only:
        lines.append(f"Mask: {spec.mask_source}.")
    elif spec.layout.branches and spec.api and "mask" in only:
        lines.append("Mask: none found, so every action counts as legal. One would go in info['action_mask'].")
    return lines


def teams_in_words(spec: GameSpec) -> str:
    teams = [[s for s, own in zip(spec.seats, spec.teams, strict=True) if own == team] for team in set(spec.teams)]
    sides = [" + ".join(team) if len(team) < 5 else f"{team[0]} to {team[-1]} ({len(team)})" for team in teams]
    return listed(sides, " | ")


def read_truth(name: str, value: Any) -> bool:
    try:
        return coerce(bool(value) if isinstance(value, int | np.bool_) and value in (0, 1) else value, bool)
    except ValueError:
        raise UserError(f"The trait {name} is {value!r}, but it must be True or False.") from None


def _read_teams(given: Any, seats: list[str]) -> list[int]:
    """Teams from one number for each seat, or from one group of seats or roles for each team."""
    usage = f" The seats are {', '.join(seats)}. Write --teams 0 1 0 1, or name each team's seats: --teams a,c b,d."
    if isinstance(given, Mapping):  # from each seat to its team, or from each team to its seats
        by_seat = {str(key): str(team) for key, team in given.items()}
        if by_seat.keys() == set(seats):
            return numbered([by_seat[seat] for seat in seats])
        given = list(given.values())
    if isinstance(given, str) or not hasattr(given, "__len__"):
        raise UserError(f"Teams: {given!r} is not a list.{usage}")
    if len(given) == 1 and isinstance(given[0], str) and given[0].replace(",", "").isdigit():
        given = given[0].split(",")
    if len(given) == len(seats) and all(str(item).isdigit() for item in given):
        return numbered([int(item) for item in given])
    found: dict[str, int] = {}
    for team, group in enumerate(given):
        for name in map(str.strip, group.split(",")) if isinstance(group, str) else np.atleast_1d(group):
            members = [seat for seat in seats if name in (seat, role_of(seat))]
            if not members or any(seat in found for seat in members):
                problem = "is on two teams." if members else f"is no seat or role.{did_you_mean(str(name), seats)}"
                raise UserError(f"Teams: {name} {problem}{usage}")
            found |= dict.fromkeys(members, team)
    if missing := [seat for seat in seats if seat not in found]:
        raise UserError(f"Teams: {missing[0]} is on no team.{usage}")
    return numbered([found[seat] for seat in seats])
