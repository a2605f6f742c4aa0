"""The players that a tool was given, and the game that they share."""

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
from arena.games.examining.probe import AS_SAVED, UNDECLARED, examine
from arena.games.traits import TraitArgs, overrides_in, traits_of
from arena.judge.tournament import Entry
from arena.judge.variety import Positions, can_compare, cover_every_phase
from arena.nn import Agent, agent_from_snapshot
from arena.play.levels import Level, player_at
from arena.play.loading import check_same_game, is_trained, load_agents, load_player, load_snapshots
from arena.play.players import Player, player_of, player_that
from arena_utils import POOL_FOLDER, DamagedFile, SnapshotId, listed_snapshots, load_file, load_state

MOST_COMPARED = 100  # of a member's snapshots


@dataclass(kw_only=True)
class GameArgs(TraitArgs):
    env_id: str | None = None
    """the game; by default the trained players'. A game of your own must be named again"""
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    """arguments for the game, over those that it was trained with"""
    network: str | None = None
    """file.py:Class, for players trained with a network of your own"""
    simulations: int | None = setting(None, at_least=1, at_most=10**6)
    """put this much tree search behind every trained player"""
    seed: int = setting(0, at_least=0, below=2**63)
    """the seed of openings, deals and sampling"""
    sample: bool | None = switch()
    """trained players mix their moves, or with --no-sample take their argmax; by default as they were trained to"""


def readable(names: Sequence[str]) -> tuple[str, ...]:
    """A pattern such as runs/* may match damaged or foreign files. They are passed over, if two players remain."""
    faults = {}
    for name in names if len(names) > 2 else ():
        try:
            if is_trained(name) and Path(name).exists():
                load_snapshots(name)
        except UserError as fault:
            faults[name] = fault
    if len(kept := tuple(name for name in names if name not in faults)) < 2:
        return tuple(names)
    for name in faults:
        print(f"Passing over {name}: {faults[name]}")
    return kept


def find_game(args: GameArgs, names: Sequence[str]) -> GameSpec:
    trained = [name for name in names if is_trained(name)]
    if not trained:
        return examine(args.env_id or "connect_four", args.env_kwargs, flags=overrides_in(args)).spec
    saved = load_agents(trained[0], args.network)[0].spec
    if is_user_code(saved.env_id) and not args.env_id:
        raise UserError(
            f"{trained[0]} was trained on {saved.env_id}, and loading never runs code that a file names. "
            "Name the game again with --env-id."
        )
    kwargs, kept = saved.env_kwargs | args.env_kwargs, traits_of(saved)
    if not saved.evidence or kwargs != saved.env_kwargs:  # guessed by version 0.1, or found with other arguments
        kept = {name: kept[name] for name in ("teams", "competitive", "single_player")}
    if saved.evidence.get("perfect_information") == UNDECLARED:  # the game may have said since
        kept.pop("perfect_information", None)
    spec = examine(args.env_id or saved.env_id, kwargs, flags=overrides_in(args), saved=kept).spec.encoded_like(saved)
    for trait, why in saved.evidence.items():
        if spec.evidence.get(trait) == AS_SAVED:
            spec.evidence[trait] = f"{AS_SAVED}: {why}"
    check_same_game(trained[0], saved, spec)
    return spec


def load_entries(args: GameArgs, names: Sequence[str], spec: GameSpec) -> list[Entry]:
    entries: list[Entry] = []
    for index, (name, label) in enumerate(zip(names, _labels(names), strict=True)):
        if is_trained(name):
            agents = load_agents(name, args.network)
            check_same_game(name, agents[0].spec, spec)
            trained_to = load_state(Path(name), lambda _: None)[0]["timesteps"] if Path(name).is_dir() else None
            entries.append(Entry(label, name, _player(args, agents, spec), agents, run_timesteps=trained_to))
        else:
            entries.append(Entry(label, name, load_player(name, spec, seed=args.seed + index)))
    return entries


def load_history(args: GameArgs, run: Path, count: int, spec: GameSpec) -> list[Entry]:
    """About `count` snapshots, spread over the histories of the best member and as many others as fit."""
    state, _ = load_state(run)
    listed = listed_snapshots(state["parts"]["pool"])
    entrants = sorted(state["members"], key=lambda entrant: entrant != state["best"])[: max(count // 4, 1)]
    entries = []
    for number, entrant in enumerate(entrants):
        histories = [[found for found in listed if found[:2] == tuple(member)] for member in entrant]
        wanted = len(range(number, count, len(entrants)))
        # Even steps through a history that goes round in circles can miss a phase, so more are looked at.
        looked_at = MOST_COMPARED if can_compare(spec) and not spec.suits_openings else 0
        loaded = [
            _load_entrant(args, run, histories, index) for index in _spread(len(histories[0]), max(wanted, looked_at))
        ]
        found = [one for one in loaded if one]
        chosen = _spread(len(found), wanted)
        if len(chosen) < len(found):
            with Host(spec, 16, num_workers=0) as host:
                positions = Positions(host)
            chosen = cover_every_phase([positions.style_of(player_of(agents)) for _, agents, _ in found], chosen)
        for first, agents, timesteps in (found[index] for index in chosen):
            line = f"policy_{first.policy}/member_{first.member}"
            name = f"p{first.policy}/m{first.member}/" * (len(state["members"]) > 1) + f"iteration_{first.iteration}"
            source = str(run / POOL_FOLDER / first.path)
            entries.append(
                Entry(name, source, _player(args, agents, spec), agents, line, timesteps, state["timesteps"])
            )
    return entries


def _spread(length: int, count: int) -> list[int]:
    """Even steps that end at the last."""
    return np.linspace(length - 1, 0, min(count, length)).round().astype(int)[::-1].tolist()


def _load_entrant(
    args: GameArgs, run: Path, histories: list[list[SnapshotId]], index: int
) -> tuple[SnapshotId, list[Agent], int] | None:
    """The first policy's snapshot, the agents of all policies from about then, and their timesteps."""
    first = histories[0][index]
    ids = [min(history, key=lambda s: abs(s.iteration - first.iteration)) for history in histories if history]
    try:
        snapshots = [load_file(run / POOL_FOLDER / found.path, "snapshot") for found in ids]
    except DamagedFile as damage:
        print(f"{damage} It is left out.")
        return None
    agents = [agent_from_snapshot(snapshot, args.network, str(run)) for snapshot in snapshots]
    return first, agents, snapshots[0]["timesteps"]


def _player(args: GameArgs, agents: list[Agent], spec: GameSpec) -> Player:
    if not args.simulations:
        return player_that(agents, args.sample)
    if args.sample:
        raise UserError("--simulations plays the most visited move, so it cannot --sample. Drop one of them.")
    return player_at(Level(args.simulations, 0), agents, spec, args.seed)


def _labels(names: Sequence[str]) -> list[str]:
    """Short, distinct names: paths lose the folders that they share."""
    paths = [Path(name).resolve() for name in names if is_trained(name)]
    try:
        shared = Path(os.path.commonpath([path.parent for path in paths]))
    except ValueError:  # no paths, or paths on different drives
        shared = None
    short = list(names)
    if shared:
        short = [str(Path(n).resolve().relative_to(shared)).removesuffix(".pt") if is_trained(n) else n for n in names]
    return [name + f" ({short[:index].count(name) + 1})" * (name in short[:index]) for index, name in enumerate(short)]
