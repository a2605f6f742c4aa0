"""From a command line to checked, complete settings. Nothing is created until they are."""

import ctypes
import functools
import json
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil
import torch

from arena_envs.errors import UserError, import_extra
from arena_envs.probe import describe, with_overrides
from arena_envs.spec import GameSpec
from arena_envs.user_code import anchored
from arena_utils import ARGS_FILE, POOL_FOLDER, PREVIOUS_STATE_FILE, STATE_FILE, Snapshot, load_state

from . import ranks
from .agent import Agent, Design, try_network
from .args import FIXED_FOR_A_RUN, MACHINE_ONLY, check_ranges
from .config import flag, parse_flags, read_config, read_settings, settings_of
from .loading import anchored_player, load_player, load_snapshots

Complete = Callable[[Any, GameSpec], list[str]]  # fills in automatic settings; returns those without effect


@dataclass
class Setup:
    script: str
    args: Any
    spec: GameSpec
    given: set[str]  # the settings that the user chose
    unused: list[str]
    state: dict[str, Any] | None = None  # to resume from, on the leading rank
    initial: list[Snapshot] = field(default_factory=list)  # from --init-from

    def design(self, **particulars: Any) -> Design:
        samples = getattr(self.args, "hidden_information", False)
        return Design(self.args.width, self.args.depth, self.args.network, samples, **particulars)


def configure(script: str, cls: type, complete: Complete, argv: Sequence[str] | None, help_text: str | None) -> Setup:
    """Flags override a `--config` file, which overrides a resumed run's settings."""
    argv = sys.argv[1:] if argv is None else argv
    if list(argv) == ["--check-settings"]:
        _check_for_a_sweep(script, cls, complete)
    flags = parse_flags(cls, argv, help_text)
    ranks.join()
    state = None
    try:
        chosen: Any = None
        if ranks.leads():  # other ranks may not see the files
            *chosen, state = _gather_settings(script, cls, flags)
    except UserError as error:
        chosen = error
    if isinstance(chosen := ranks.share(chosen), UserError):
        raise chosen
    setup = _resolve(script, cls, complete, *chosen)
    setup.state = state
    return setup


def holds_a_run(folder: Path) -> bool:
    return any((folder / name).exists() for name in (ARGS_FILE, STATE_FILE, PREVIOUS_STATE_FILE, POOL_FOLDER))


def state_stamp(folder: Path) -> int | None:
    return (folder / STATE_FILE).stat().st_mtime_ns if (folder / STATE_FILE).exists() else None


def tune_process(threads: int, seed: int) -> None:
    torch.set_num_threads(max(threads // int(os.environ.get("LOCAL_WORLD_SIZE", "1")), 1))
    torch.set_flush_denormal(True)
    torch.manual_seed(seed)
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        # glibc hands large blocks back to the system, and every layer would then pay to fault them in again.
        libc.mallopt(-3, 32 * 2**20)  # M_MMAP_THRESHOLD
        libc.mallopt(-1, 256 * 2**20)  # M_TRIM_THRESHOLD


def _gather_settings(script: str, cls: type, flags: dict[str, Any]) -> tuple[Any, ...]:
    """The settings, the names of those that the user chose, the saved description of the game, and the state."""
    chosen = (read_config(cls, flags["config"]) if flags.get("config") else {}) | flags
    chosen = {name: value for name, value in chosen.items() if value is not None or name in flags}
    if not chosen.get("resume"):
        if chosen.get("run_dir") and holds_a_run(Path(chosen["run_dir"])):
            raise UserError(
                f"{chosen['run_dir']} already holds a run. Continue it with --resume, or give another --run-dir."
            )
        return chosen, set(chosen), None, None

    run = Path(chosen["resume"])
    if Path(chosen.get("run_dir") or run).resolve() != run.resolve():
        raise UserError("--resume continues a run in its own folder. Drop --run-dir, or copy the folder first.")
    later = [path for path in run.glob(f"{POOL_FOLDER}/*/*/*.pt") if path.stem != "iteration_000000"]
    if (run / ARGS_FILE).exists() and not list(run.glob("state*.pt")) and not later:  # killed before its first save
        state: Any = None
        saved = read_config(cls, str(run / ARGS_FILE))
        given = set(saved)
    else:
        read_at = state_stamp(run)
        state, fell_back = load_state(run)
        state |= {"fell_back": fell_back, "read_at": read_at}
        if state["script"] != script:
            raise UserError(f"{run} was made by {state['script']}.py. Resume it with that script.")
        saved, given = read_settings(cls, state["args"], str(run / STATE_FILE)), set(state["given"])
    for name in set(FIXED_FOR_A_RUN) & set(chosen) & set(saved):
        new, old = chosen[name], saved[name]
        moved = name in ("env_id", "network") and Path(str(new)).name == Path(str(old)).name and ".py:" in str(new)
        if new != old and not moved and name != "init_from":
            raise UserError(f"{flag(name)} is {old} in this run and cannot change. Drop it, or start a new run.")
    if (chosen.get("max_seconds") or chosen.get("total_iterations")) and "total_timesteps" not in given:
        saved["total_timesteps"] = None
    # What was chosen automatically, from this machine or from a setting that has now changed, is chosen again.
    follows = {"fixed_opponent_prob": "fixed_opponents", "final_ent_coef": "ent_coef"}
    for name in {*MACHINE_ONLY, *(name for name, leader in follows.items() if leader in chosen)} - given:
        saved.pop(name, None)
    return saved | chosen, given | set(chosen), state and state["game"], state


def _resolve(
    script: str, cls: type, complete: Complete, settings: dict[str, Any], given: set[str], saved_game: Any
) -> Setup:
    args = cls(**settings)
    check_ranges(args)
    args.env_id, args.network = anchored(args.env_id), args.network and anchored(args.network)
    if getattr(args, "hidden_information", False) and "policy_sharing" not in settings:
        args.policy_sharing = "none" if getattr(args, "fixed_opponents", ()) else "all"
    if args.track:
        import_extra("wandb", "wandb", "--track")
    spec = with_overrides(
        _describe(args.env_id, json.dumps(args.env_kwargs), args.game_timeout), args.teams, args.competitive
    )
    if saved_game:
        saved = GameSpec.from_dict({**saved_game, "env_id": args.env_id})
        if not spec.plays_like(saved):
            raise UserError(f"The seats or spaces of {args.env_id} have changed since this run began. Start a new run.")
        spec = saved

    initial = []
    if args.init_from and not saved_game:
        args.init_from = str(Path(args.init_from).resolve())
        initial = ranks.share(load_snapshots(args.init_from) if ranks.leads() else [])
        for name in {"width", "depth"} - given:
            setattr(args, name, initial[0]["design"][name])
    setup = Setup(script, args, spec, given, complete(args, spec), initial=initial)
    agent = try_network(spec, setup.design())
    for snapshot in initial:
        _check_start(snapshot, agent, args.init_from)
    for name in ("fixed_opponents", "opponents"):
        if hasattr(args, name):
            setattr(args, name, tuple(map(anchored_player, getattr(args, name))))
            for player in getattr(args, name):
                load_player(player, spec, args.network)
    weights = sum(weight.numel() for weight in agent.parameters())
    args.device = _choose_device(args.device, weights)
    _check_memory(args, spec, weights)
    if args.num_envs < ranks.size():
        raise UserError(f"--num-envs is {args.num_envs}, fewer than the {ranks.size()} ranks that share the games.")
    return setup


@functools.cache
def _describe(env_id: str, kwargs: str, timeout: float) -> GameSpec:
    return describe(env_id, json.loads(kwargs), timeout)


def _check_start(snapshot: Snapshot, agent: Agent, name: str) -> None:
    theirs = GameSpec.from_dict(snapshot["game"])
    if not agent.spec.plays_like(theirs):
        raise UserError(f"--init-from {name} was trained on {theirs.env_id}, which is not like {agent.spec.env_id}.")
    try:
        agent.start_from(snapshot["weights"])
    except RuntimeError:
        design = snapshot["design"]
        cure = (
            f"--network {design['network']}"
            if design["network"]
            else f"--width {design['width']} --depth {design['depth']}"
        )
        raise UserError(f"--init-from {name} has another network than this run. It was trained with {cure}.") from None


def _choose_device(name: str, weights: int) -> str:
    if name == "auto":  # below this size, a step's transfers and launches outweigh its arithmetic
        return "cuda" if weights > 500_000 and torch.cuda.is_available() else "cpu"
    try:
        if torch.device(name).type not in ("cpu", "cuda", "mps", "xpu"):
            raise RuntimeError
        torch.zeros(1, device=name)
    except (RuntimeError, AssertionError, ImportError):
        present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
        raise UserError(f"--device {name} is not available here. Use {' or '.join(present)}.") from None
    return name


def _check_memory(args: Any, spec: GameSpec, weights: int) -> None:
    layout = spec.layout
    row = layout.observation_size * (4 if layout.dtype == "float32" else 1) + layout.mask_size + 64
    learners = getattr(args, "num_learning_policies", 1)
    members = getattr(args, "size_population", 1)
    movers = 1 if spec.turn_based else spec.num_seats
    needs = {
        # Collecting, joining and shuffling hold up to three copies of a rollout.
        "the rollout (--num-envs, --num-steps)": 3 * args.num_envs * getattr(args, "num_steps", 1) * movers * row,
        "the games (--num-envs, --size-population)": 3 * members * args.num_envs * spec.num_seats * row,
        # Weights, gradients, two moments, and the copy that is being saved.
        "the population (--size-population, --width)": 28
        * weights
        * members
        * (spec.num_seats if learners == "all" else learners),
        "the replay buffer (--buffer-size)": 2 * getattr(args, "buffer_size", 0) * (row + 4 * layout.mask_size),
    }
    if (need := sum(needs.values())) > (have := psutil.virtual_memory().total):
        raise UserError(
            f"This run needs about {need / 2**30:,.1f} GiB of memory, and the machine has {have / 2**30:.1f} GiB. "
            f"Most is for {max(needs, key=needs.__getitem__)}; make that smaller."
        )


def _check_for_a_sweep(script: str, cls: type, complete: Complete) -> None:
    """Answer a JSON list of settings on standard input with the verdict on each, and exit."""
    verdicts: list[dict[str, Any]] = []
    for point in json.load(sys.stdin):
        try:
            settings = read_settings(cls, point)
            setup = _resolve(script, cls, complete, settings, set(settings), None)
            verdicts.append({"given": settings, "resolved": settings_of(setup.args), "unused": setup.unused})
        except UserError as error:
            verdicts.append({"error": str(error), "known": list(vars(cls()))})
    print("\n" + json.dumps(verdicts))
    sys.exit(0)
