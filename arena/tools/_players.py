"""The players that a tool was given, and the game that they share."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from arena.common.settings import setting, switch
from arena.common.user_code import is_user_code
from arena.errors import UserError
from arena.games import GameSpec, Host
from arena.games.examining.probe import examine
from arena.games.traits import (
    AS_SAVED,
    OPENNESS,
    UNDECLARED,
    Reading,
    TraitArgs,
    flagged,
    overrides_in,
    traits_of,
    with_readings,
)
from arena.judge.tournament import Entry
from arena.judge.variety import Positions, can_compare, cover_every_phase
from arena.nn import Agent, agent_from_snapshot
from arena.play.levels import Level, player_at
from arena.play.loading import (
    NASH,
    anchored_player,
    caveats,
    check_same_game,
    is_trained,
    keep_player,
    load_player,
    load_snapshots,
    load_trained,
    path_of,
    spec_of,
)
from arena.play.mixtures import Trained
from arena.play.players import Player, player_of, player_that
from arena.play.transcripts import as_line
from arena.tools._results import is_untrusted, python_command
from arena_utils import POOL_FOLDER, SnapshotId, listed_snapshots, load_state

MOST_COMPARED = 100  # of a member's snapshots


@dataclass(kw_only=True)
class GameArgs(TraitArgs):
    env_id: str | None = None
    """the game; by default the trained players', unless that is code of somebody's own from another machine"""
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    """arguments for the game, over those that it was trained with"""
    network: str | None = None
    """file.py:Class, for players that were trained elsewhere with a network of their own"""
    simulations: int | None = setting(None, at_least=1, at_most=10**6)
    """put this much search behind every trained player"""
    think_seconds: float | None = setting(None, above=0, at_most=3600)
    """or as much as fits in this time, for each move"""
    seed: int = setting(0, at_least=0, below=2**63)
    """the seed of openings, deals and sampling"""
    sample: bool | None = switch()
    """trained players mix their moves, or with --no-sample take their argmax; by default as they were trained to"""

    @property
    def search(self) -> Level:
        return Level(self.simulations or 0, 0, self.think_seconds or 0)


def readable(names: Sequence[str]) -> tuple[str, ...]:
    """A pattern such as runs/* may match damaged or foreign files. They are passed over, if two players remain."""
    faults = {}
    for name in names if len(names) > 2 else ():
        try:
            if is_trained(name) and path_of(name).exists():
                spec_of(name)
        except UserError as fault:
            faults[name] = fault
    if len(kept := tuple(name for name in names if name not in faults)) < 2:
        return tuple(names)
    for name in faults:
        print(f"Passing over {name}: {faults[name]}")
    return kept


def find_game(
    args: GameArgs, names: Sequence[str], command: Sequence[str], logged: dict[str, Any] | None = None
) -> GameSpec:
    """The players' game as it is now. Their order settles nothing. `command` is the tool's, for a refusal to repeat.

    `logged` is a recorded game, whose rules then stand in for those that the players trained on.
    """
    specs, logged = {name: spec_of(name) for name in names if is_trained(name)}, logged or {}
    if not specs:
        env_id, kwargs = args.env_id or logged.get("env_id", "connect_four"), logged.get("env_kwargs", {})
        if not args.env_id:
            require_trusted("The log", env_id, kwargs, command)
        return examine(env_id, kwargs | args.env_kwargs, flags=overrides_in(args)).spec
    first, saved = next(iter(specs.items()))
    for name, other in specs.items():
        check_same_game(name, other, saved)
        _require_one_game(args, first, saved, name, other)
    as_logged = json.loads(as_line(saved.env_kwargs))  # JSON has no tuples, and only text for keys
    kwargs = saved.env_kwargs if logged.get("env_kwargs", as_logged) == as_logged else logged["env_kwargs"]
    if not (env_id := args.env_id):
        env_id = logged.get("env_id", saved.env_id)
        is_as_trained = (env_id, kwargs) == (saved.env_id, saved.env_kwargs)
        require_trusted(first if is_as_trained else "The log", env_id, kwargs, command)
    kwargs = kwargs | args.env_kwargs
    given, kept = _agreed([flagged(spec) for spec in specs.values()]), _agreed(list(map(traits_of, specs.values())))
    for trait in traits_of(saved).keys() - kept.keys() - overrides_in(args).keys():
        print(f"The players were trained with different values of {trait}, so it is found afresh.")
    sides: dict[str, Any] = {name: kept[name] for name in ("teams", "competitive", "single_player") if name in kept}
    # A claim that the game is open is tested again, and yields to what the game now declares.
    claims = {name: given.pop(name) for name in OPENNESS if given.get(name)}

    def with_saved(traits: dict[str, Any]) -> GameSpec:
        return examine(env_id, kwargs, flags=given | overrides_in(args), saved=traits, claims=claims).spec

    is_as_it_was = all(spec.evidence and spec.env_kwargs == kwargs for spec in specs.values())
    guessed = UNDECLARED in saved.evidence.get("perfect_information", "")
    kept = {name: value for name, value in kept.items() if not (name in OPENNESS and (claims or guessed))}
    spec = with_saved(kept if is_as_it_was else sides)
    if is_as_it_was and any(other.other_rules(spec) for other in specs.values()):  # it has been edited
        spec = with_saved(sides)
    for trait, why in saved.evidence.items():
        if spec.evidence.get(trait) == AS_SAVED:
            spec.evidence[trait] = f"{AS_SAVED}: {why}"
    if saved.independent and not saved.other_rules(spec):  # which only a run's own games can show
        spec = with_readings(spec, {"independent": Reading(True, saved.evidence["independent"])})
    check_same_game(first, saved, spec := spec.encoded_like(saved))
    return spec


def require_trusted(name: str, env_id: str, kwargs: dict[str, Any], command: Sequence[str]) -> None:
    if is_untrusted(env_id, kwargs):
        raise UserError(
            f"{name} is of {env_id}{f' with {kwargs}' * bool(kwargs)}, which has moved or was not trained on here, and "
            "loading never runs code that a file names. If you trust it, name the game again:\n  "
            + python_command("-m", "arena", *command, "--env-id", env_id)
        )


def seat_of(given: str, names: Sequence[str], shown: Sequence[str]) -> int:
    """By its number, its name, or the name that a person is `shown`."""
    for own in (names, shown, list(map(str, range(len(names))))):
        if given in own:
            return own.index(given)
    raise UserError(f"The seat is {given}, but the seats are {', '.join(shown)}.")


def _agreed(traits: list[dict[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in traits[0].items() if all(other.get(name) == value for other in traits)}


def _require_one_game(args: GameArgs, name: str, spec: GameSpec, other_name: str, other: GameSpec) -> None:
    ids = {args.env_id or spec.env_id, args.env_id or other.env_id}
    is_another = len(ids) > 1 and any(map(is_user_code, ids))
    if is_another or spec.env_kwargs | args.env_kwargs != other.env_kwargs | args.env_kwargs:
        flag = "--env-id" if is_another else "--env-kwargs"
        raise UserError(
            f"The players learnt different rules: {name} on {spec.env_id} with {spec.env_kwargs} and {other_name} on "
            f"{other.env_id} with {other.env_kwargs}. Say which to play by, with {flag}."
        )


def load_entries(args: GameArgs, names: Sequence[str], spec: GameSpec) -> list[Entry]:
    entries: list[Entry] = []
    for index, (name, label) in enumerate(zip(names, _labels(names), strict=True)):
        if is_trained(name):
            check_same_game(name, spec_of(name), spec)
            trained = load_trained(name, args.network, spec, args.seed + index)
            for line in caveats(name, trained.agents, spec):
                print(line)
            run = path_of(name).resolve() if path_of(name).is_dir() else None
            state = load_state(run, lambda _: None)[0] if run else {"timesteps": None, "parts": {}}
            met = state["parts"].get("judge.curves", {}).get("trained_on", ())
            for other in (other for other in names if anchored_player(other) in met):
                print(f"{name} trained against {other}, so its result against that player may flatter it.")
            trained_to = state["timesteps"]
            player = trained.player(lambda agents: _player(args, agents, spec))
            entries.append(Entry(label, name, player, trained, run_timesteps=trained_to, run=run))
        else:
            entries.append(Entry(label, name, load_player(name, spec, seed=args.seed + index)))
    return entries


def load_history(args: GameArgs, run: Path, count: int, spec: GameSpec) -> list[Entry]:
    """About `count` snapshots, every member's newest, as far as they fit, and the rest from the best one's history."""
    state, _ = load_state(run)
    listed = listed_snapshots(state["parts"]["pool"])
    entrants = sorted(state["members"], key=lambda entrant: entrant != state["best"])
    if left_out := len(entrants[max(count - 1, 1) :]):
        print(f"The {left_out} members that the run rated lowest are left out. Raise --snapshots to include them.")
    entrants = entrants[: len(entrants) - left_out]
    entries = []
    for number, entrant in enumerate(entrants):
        history = [found for found in listed if found[:2] == tuple(entrant[0])]
        wanted = 1 if number else count - len(entrants) + 1
        # Even steps through a history that goes round in circles can miss a phase, so more are looked at.
        looked_at = MOST_COMPARED if can_compare(spec) and not spec.suits_openings and not number else 0
        loaded = [_load_entrant(args, run, history[index]) for index in _spread(len(history), max(wanted, looked_at))]
        found = [one for one in loaded if one]
        chosen = _spread(len(found), wanted)
        if len(chosen) < len(found):
            with Host(spec, 16, num_workers=0) as host:
                positions = Positions(host)
            chosen = cover_every_phase([positions.style_of(player_of(agents)) for _, agents, _ in found], chosen)
        for first, agents, timesteps in (found[index] for index in chosen):
            line = f"policy_{first.policy}/member_{first.member}"
            name = f"p{first.policy}/m{first.member}/" * (len(state["members"]) > 1) + f"iteration_{first.iteration}"
            keep_player(source := run / POOL_FOLDER / first.path)
            player = _player(args, agents, spec)
            about = line, timesteps, state["timesteps"], run.resolve()
            entries.append(Entry(name, str(source), player, Trained([agents]), *about))
    for caveat in caveats(str(run), entries[0].agents or [], spec) if entries else ():
        print(caveat)
    return entries


def _spread(length: int, count: int) -> list[int]:
    """Even steps that end at the last."""
    return np.linspace(length - 1, 0, min(count, length)).round().astype(int)[::-1].tolist()


def _load_entrant(args: GameArgs, run: Path, first: SnapshotId) -> tuple[SnapshotId, list[Agent], int] | None:
    """The first policy's snapshot, the agents that its name loads, and their timesteps."""
    try:
        snapshots = load_snapshots(run / POOL_FOLDER / first.path)
    except UserError as damage:
        print(f"{damage} It is left out.")
        return None
    agents = [agent_from_snapshot(snapshot, args.network, str(run)) for snapshot in snapshots]
    return first, agents, snapshots[0]["timesteps"]


def _player(args: GameArgs, agents: list[Agent], spec: GameSpec) -> Player:
    if not args.search.searches:
        return player_that(agents, args.sample)
    if args.sample:
        raise UserError("Search chooses the move itself, so it cannot --sample. Drop that, or the search.")
    return player_at(args.search, agents, spec, args.seed)


def _labels(names: Sequence[str]) -> list[str]:
    """Short, distinct names: paths lose the folders that they share."""
    paths = [path_of(name).resolve() for name in names if is_trained(name)]
    try:
        shared = Path(os.path.commonpath([path.parent for path in paths]))
    except ValueError:  # no paths, or paths on different drives
        shared = None
    short = list(names)
    for index, name in enumerate(names):
        if shared and is_trained(name):
            place = str(path_of(name).resolve().relative_to(shared)).removesuffix(".pt")
            short[index] = NASH * name.startswith(NASH) + place
    return [name + f" ({short[:index].count(name) + 1})" * (name in short[:index]) for index, name in enumerate(short)]
