"""Where a launch's settings come from: flags override a `--config` file, which overrides a resumed run's."""

from pathlib import Path
from typing import Any

from arena.common.config import read_config, read_settings
from arena.common.settings import flag, marked
from arena.errors import UserError
from arena.games.traits import OVERRIDES
from arena.run.args import MACHINE_ONLY
from arena.run.script import Script
from arena_utils import ARGS_FILE, POOL_FOLDER, PREVIOUS_STATE_FILE, STATE_FILE, load_state


def holds_a_run(folder: Path) -> bool:
    return any((folder / name).exists() for name in (ARGS_FILE, STATE_FILE, PREVIOUS_STATE_FILE, POOL_FOLDER))


def state_stamp(folder: Path) -> int | None:
    return (folder / STATE_FILE).stat().st_mtime_ns if (folder / STATE_FILE).exists() else None


def gather_settings(script: Script, flags: dict[str, Any]) -> tuple[Any, ...]:
    """The settings, the names of those that the user chose, the saved description of the game, and the state."""
    cls = script.settings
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
        script.require_own(run, state)
        saved, given = read_settings(cls, state["args"], str(run / STATE_FILE)), set(state["given"])
    saved = dict.fromkeys(OVERRIDES[1:]) | saved  # which an older run lacks
    for name in set(marked(cls, "fixed")) & set(chosen) & set(saved):
        new, old = chosen[name], saved[name]
        moved = name in ("env_id", "network") and Path(str(new)).name == Path(str(old)).name and ".py:" in str(new)
        if name in OVERRIDES and state and old in (None, ()):  # it was found by play
            old = state["game"].get(name)
            old = tuple(map(str, old)) if name == "teams" else old
        if new != old and not moved:
            raise UserError(f"{flag(name)} is {old} in this run and cannot change. Drop it, or start a new run.")
    if (chosen.get("max_seconds") or chosen.get("total_iterations")) and "total_timesteps" not in given:
        saved["total_timesteps"] = None
    # What was chosen automatically, from this machine or from a setting that has now changed, is chosen again.
    followers = [name for name, leader in marked(cls, "follows").items() if leader in chosen]
    for name in {*MACHINE_ONLY, *followers} - given:
        saved.pop(name, None)
    return saved | chosen, given | set(chosen), state and state["game"], state
