"""Sharing a machine's cores among a run's processes and their threads."""

import math
from typing import Any

from arena.common.processes import usable_cores
from arena.common.quotas import usable_memory
from arena.common.settings import marked
from arena.errors import UserError
from arena.games import GameSpec
from arena.games.stepping.host import useful_workers
from arena.run import ranks
from arena.run.room import PROCESS_BYTES, require_room
from arena.run.script import Script

MOST_APART, MOST_TOGETHER = 8, 4  # together, every process repeats the optimiser's step, so more gain little
LEAST_SECONDS, LEAST_ITERATIONS = 10, 60  # in a shorter run, starting them costs more than they save


def share_out(script: Script, args: Any, spec: GameSpec, from_command_line: bool) -> bool:
    """Fill in and check `num_processes` and `num_threads`. Returns whether one more process should rate the run."""
    cores, members = usable_cores(), script.members(args)
    by_hand = any(given is not None for given in (args.num_processes, args.num_threads, args.num_workers))
    may_spread = from_command_line and not by_hand and ranks.size() == 1 and members > 0 and not _is_short(args)
    args.fill({"num_processes": _choose_processes(script, args, spec) if may_spread and args.device == "cpu" else 1})
    # Threads that wait for each other collapse on a busy machine, and a small network gains little by them.
    useful = 8 if spec.layout.kind == "picture" else 1
    args.fill({"num_threads": max(min(useful, cores // args.num_processes), 1)})
    if args.num_processes > 1:
        _check(script, args)
        # Without one that rates, the others wait for the first. Where they already outnumber the cores, that costs a
        # few percent, and saves 400 MB.
        return args.num_processes <= max(cores, 2)
    busy = max(args.num_threads, useful_workers(spec, args.num_envs, cores)) if args.device == "cpu" else 1
    return (may_spread or (script.never_waits and not _is_short(args))) and busy < cores and _has_room(1)


def processes_for(members: int, cores: int, shares_members: bool) -> int:
    """Members that train apart share nothing but the pool, so that comes first: even three of them on two cores."""
    even = [count for count in range(2, min(MOST_APART, 2 * cores - 1) + 1) if members % count == 0]
    if even:
        return min((count for count in even if count >= cores), default=even[-1])
    return min(cores, MOST_TOGETHER) if shares_members else min(cores, members, MOST_APART)


def _choose_processes(script: Script, args: Any, spec: GameSpec) -> int:
    members = script.members(args)
    count = processes_for(members, usable_cores(), script.shares_members)
    if members % count and script.shares_members:
        # Threads share a picture's convolutions well, and a few games are not worth dividing.
        count = 1 if spec.layout.kind == "picture" else max(min(count, args.num_envs // 8), 1)
    return count if _has_room(count) else 1


def _has_room(count: int) -> bool:
    """For so many processes that train, and one that rates."""
    return 2 * (count + 1) * PROCESS_BYTES < usable_memory()


def _is_short(args: Any) -> bool:
    steps = math.prod(getattr(args, name) for name, kind in marked(args, "counts").items() if kind == "steps")
    iterations = min((args.total_timesteps or math.inf) / (args.num_envs * steps), args.total_iterations or math.inf)
    return iterations < LEAST_ITERATIONS or (args.max_seconds or math.inf) < LEAST_SECONDS


def _check(script: Script, args: Any) -> None:
    count, given = args.num_processes, f"--num-processes is {args.num_processes}"
    if not (members := script.members(args)):
        raise UserError(f"{given}, but {script.name} does not train in copies of itself. Drop it.")
    if ranks.size() > 1:
        raise UserError(f"{given}, but torchrun starts the processes. Give 1, and raise --nproc-per-node.")
    if not script.shares_members and count > members:
        raise UserError(f"{given}, but there are only {members} members to train. Give at most that.")
    if script.shares_members and members % count and args.num_envs < count:
        raise UserError(f"{given}, more than the {args.num_envs} games that they would share. Raise --num-envs.")
    require_room(count * PROCESS_BYTES, "the processes (--num-processes)")
