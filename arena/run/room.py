"""Refusing a run that cannot fit in the memory that this process may use, before any of it is taken."""

from math import prod
from typing import Any

from arena.common.quotas import usable_memory
from arena.common.settings import flag, marked
from arena.errors import UserError
from arena.games import GameSpec
from arena.nn import Design

PROCESS_BYTES, WORKER_BYTES = 450 * 2**20, 60 * 2**20  # with torch and without it, before any rollout
PYTHON_GAME_BYTES = 5000  # the least that one takes, with its generator and its views


def check_design(spec: GameSpec, design: Design) -> None:
    """From a lower bound on its weights, since building it to count them could be too much already."""
    inputs = 0 if spec.layout.kind in ("picture", "relations") else spec.layout.observation_size
    weights = design.width * (inputs + spec.layout.mask_size + design.depth * design.width) + 4 * design.memory**2
    if not design.network:
        require_room(28 * weights, "the network (--width, --depth, and the size of any memory)")


def check_memory(args: Any, spec: GameSpec, weights: int, memory_size: int = 0) -> None:
    def counted(kind: str) -> dict[str, int]:
        names = [name for name, found in marked(args, "counts").items() if found == kind]
        # A word in place of a number stands for every seat.
        return {name: count if isinstance(count := getattr(args, name), int) else spec.num_seats for name in names}

    def need(size: int, own_names: list[str], *kinds: str) -> tuple[str, int]:
        counts = {name: count for kind in kinds for name, count in counted(kind).items()}
        more = {name: count for name, count in counted("more members").items() if count and "members" in kinds}
        share = 1 + sum(more.values()) / prod(counted("members").values())
        return ", ".join(map(flag, [*own_names, *counts, *more])), round(size * prod(counts.values()) * share)

    layout, movers = spec.layout, 1 if spec.turn_based else spec.num_seats
    row = layout.observation_size * (4 if layout.dtype == "float32" else 1) + layout.mask_size + 4 * memory_size + 64
    game = 3 * spec.num_seats * row + (0 if spec.fast else PYTHON_GAME_BYTES)
    activations = 4 * (layout.observation_size + layout.mask_size + 4 * args.width * (args.depth + 1))
    copies = args.num_processes or 1  # of the script, each of which builds every member
    by_copies = ["num_processes"] if copies > 1 else []
    needs = {
        # Collecting, joining and shuffling hold up to three copies of a rollout.
        "the rollout": need(3 * args.num_envs * movers * row, ["num_envs"], "steps", "processes"),
        "the games": need(args.num_envs * game, ["num_envs"], "members", "processes"),
        # Weights, gradients, two moments, and the copy that is being saved.
        "the networks": need(28 * weights * copies, ["width", "depth", *by_copies], "members", "policies"),
        "the opponents": need(4 * weights, ["width"], "members", "opponents"),
        "the replay buffer": need(2 * (row + 4 * layout.mask_size), [], "positions"),
        "a batch": need(activations, [], "rows"),
        "the processes": need(
            PROCESS_BYTES if counted("processes") else PROCESS_BYTES * (copies - 1), by_copies, "processes"
        ),
        "the workers": need(
            0 if spec.fast else WORKER_BYTES * min(args.num_workers or 0, args.num_envs), ["num_workers"]
        ),
    }
    largest = max(needs, key=lambda name: needs[name][1])
    require_room(sum(size for _, size in needs.values()), f"{largest} ({needs[largest][0]})")


def require_room(size: float, most_of_it: str) -> None:
    """Refuse a run that needs more bytes of memory than it may use."""
    if size > (have := usable_memory()):
        raise UserError(
            f"This run needs about {size / 2**30:,.1f} GiB of memory, and may use {have / 2**30:.1f} GiB. "
            f"Most is for {most_of_it}; make that smaller."
        )
