"""Where a launch's settings come from: flags override a `--config` file, which overrides a resumed run's."""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from arena.common.config import read_config, read_settings
from arena.common.settings import flag, marked
from arena.errors import UserError
from arena.games.traits import OVERRIDES
from arena.run.args import MACHINE_ONLY
from arena.run.script import Script
from arena_utils import ARGS_FILE, POOL_FOLDER, PREVIOUS_STATE_FILE, STATE_FILE, load_state

GIVEN = "# Given by the user: "  # the first line of an args.yaml, for a run that has no state to say so
GIVEN_LINE = re.compile(rf"\A{GIVEN}([\w ]*)\n".encode())


def holds_a_run(folder: Path) -> bool:
    return any((folder / name).exists() for name in (ARGS_FILE, STATE_FILE, PREVIOUS_STATE_FILE, POOL_FOLDER))


def state_stamp(folder: Path) -> int | None:
    return (folder / STATE_FILE).stat().st_mtime_ns if (folder / STATE_FILE).exists() else None


@dataclass
class Sources:
    chosen: dict[str, Any]  # by this launch
    earlier: dict[str, Any] = field(default_factory=dict)  # the whole of a run's, which is resumed or repeated
    given: set[str] = field(default_factory=set)  # which of those a user chose
    game: dict[str, Any] | None = None  # the description that a resumed run was saved with
    corrected: dict[str, Any] | None = None  # the same, where its own games have since contradicted that


def gather_settings(script: Script, flags: dict[str, Any]) -> tuple[Sources, Any]:
    """The settings, and the state to resume from."""
    cls = script.settings
    in_file = read_config(cls, flags["config"]) if flags.get("config") else {}
    chosen = {name: value for name, value in (in_file | flags).items() if value is not None or name in flags}
    if not chosen.get("resume"):
        if chosen.get("run_dir") and holds_a_run(Path(chosen["run_dir"])):
            raise UserError(
                f"{chosen['run_dir']} already holds a run. Continue it with --resume, or give another --run-dir."
            )
        file = Path(flags.get("config") or "").resolve()
        if file.name == ARGS_FILE and any(file.with_name(name).exists() for name in (STATE_FILE, PREVIOUS_STATE_FILE)):
            return Sources(flags, *_repeated(script, in_file, file)), None
        return Sources(chosen), None

    run = Path(chosen["resume"])
    if Path(chosen.get("run_dir") or run).resolve() != run.resolve():
        raise UserError("--resume continues a run in its own folder. Drop --run-dir, or copy the folder first.")
    later = [path for path in run.glob(f"{POOL_FOLDER}/*/*/*.pt") if path.stem != "iteration_000000"]
    if (run / ARGS_FILE).exists() and not list(run.glob("state*.pt")) and not later:  # killed before its first save
        state: Any = None
        saved = read_config(cls, str(run / ARGS_FILE))
        given = _given_in(run / ARGS_FILE, saved)
    else:
        read_at = state_stamp(run)
        state, fell_back = load_state(run)
        state |= {"fell_back": fell_back, "read_at": read_at}
        script.require_own(run, state)
        saved, given = script.upgrade(read_settings(cls, state["args"], str(run / STATE_FILE))), set(state["given"])
    saved = dict.fromkeys(OVERRIDES[1:]) | saved  # which an older run lacks
    for name in set(marked(cls, "fixed")) & set(chosen) & set(saved):
        new, old = chosen[name], saved[name]
        moved = name in ("env_id", "network") and Path(str(new)).name == Path(str(old)).name and ".py:" in str(new)
        if name in OVERRIDES and state and old in (None, ()):  # it was found by play
            old = state["game"].get(name)
            old = tuple(map(str, old)) if name == "teams" else old
        if new != old and not moved:
            raise UserError(f"{flag(name)} is {old} in this run and cannot change. Drop it, or start a new run.")
    for name in set(MACHINE_ONLY) - given:
        saved.pop(name, None)
    return Sources(chosen, saved, given, state and state["game"], state and state.get("corrected")), state


def _repeated(script: Script, in_file: dict[str, Any], file: Path) -> tuple[dict[str, Any], set[str]]:
    """A run's settings, without those that it chose to suit its machine, and which a user gave or has edited."""
    try:
        state = load_state(file.parent, lambda _: None)[0]
        saved, given = state["args"], set(state["given"]) & set(in_file)
    except UserError:
        saved, given = in_file, _given_in(file, in_file)
    edited = {name for name, value in in_file.items() if value != saved.get(name)}
    upgrades = {name: value for name, value in script.upgrade(saved).items() if (name, value) not in saved.items()}
    settings = in_file | {name: value for name, value in upgrades.items() if name not in edited}
    if automatic := [name for name in MACHINE_ONLY if name in settings.keys() - given - edited]:
        print(f"Chosen again for this machine, unless given as flags: {', '.join(automatic)}.", file=sys.stderr)
    given |= {name for name in edited if in_file[name] is not None}
    return {name: value for name, value in settings.items() if name not in automatic}, given


def _given_in(file: Path, settings: dict[str, Any]) -> set[str]:
    if line := GIVEN_LINE.match(file.read_bytes()):
        return set(line[1].decode().split())
    return {name for name, value in settings.items() if value is not None}
