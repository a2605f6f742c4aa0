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
    return _has_a_state(folder) or (folder / ARGS_FILE).exists() or (folder / POOL_FOLDER).exists()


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
    in_file = read_config(script.settings, flags["config"]) if flags.get("config") else {}
    chosen = {name: value for name, value in in_file.items() if value is not None} | flags
    if chosen.get("resume"):
        return _resumed(script, chosen)
    if (folder := chosen.get("run_dir")) and holds_a_run(Path(folder)):
        raise UserError(f"{folder} already holds a run. Continue it with --resume, or give another --run-dir.")
    file = Path(flags.get("config") or "").resolve()
    if file.name == ARGS_FILE and _has_a_state(file.parent):
        return Sources(flags, *_repeated(script, in_file, file)), None
    return Sources(chosen), None


def _resumed(script: Script, chosen: dict[str, Any]) -> tuple[Sources, Any]:
    run, cls = Path(chosen["resume"]), script.settings
    if Path(chosen.get("run_dir") or run).resolve() != run.resolve():
        raise UserError("--resume continues a run in its own folder. Drop --run-dir, or copy the folder first.")
    has_trained = any(path.stem != "iteration_000000" for path in run.glob(f"{POOL_FOLDER}/*/*/*.pt"))
    if (run / ARGS_FILE).exists() and not (_has_a_state(run) or has_trained):  # killed before its first save
        state, saved = None, read_config(cls, str(run / ARGS_FILE))
        sources = Sources(chosen, saved, _given_in(run / ARGS_FILE, saved))
    else:
        read_at = state_stamp(run)
        state, fell_back = load_state(run)
        state |= {"fell_back": fell_back, "read_at": read_at}
        script.require_own(run, state)
        saved = read_settings(cls, state["args"], str(run / STATE_FILE)) | _upgrades(script, state)
        sources = Sources(chosen, saved, set(state["given"]), state["game"], state["corrected"])
    for name in marked(cls, "fixed").keys() & chosen.keys() & {*saved, *OVERRIDES}:
        new, old = chosen[name], saved.get(name)
        moved = name in ("env_id", "network") and Path(str(new)).name == Path(str(old)).name and ".py:" in str(new)
        if name in OVERRIDES and state and old in (None, ()):  # it was found by play
            old = tuple(map(str, state["game"][name])) if name == "teams" else state["game"].get(name)
        if new != old and not moved:
            raise UserError(f"{flag(name)} is {old} in this run and cannot change. Drop it, or start a new run.")
    for name in set(MACHINE_ONLY) - sources.given:
        saved.pop(name, None)
    return sources, state


def _repeated(script: Script, in_file: dict[str, Any], file: Path) -> tuple[dict[str, Any], set[str]]:
    """A run's settings, without those that it chose to suit its machine, and which a user gave or has edited."""
    try:
        state = load_state(file.parent, lambda _: None)[0]
    except UserError:
        state = {"args": in_file, "given": _given_in(file, in_file)}
    edited = {name: value for name, value in in_file.items() if value != state["args"].get(name)}
    given = in_file.keys() & state["given"] | {name for name, value in edited.items() if value is not None}
    if automatic := [name for name in MACHINE_ONLY if name in in_file.keys() - given - edited.keys()]:
        print(f"Chosen again for this machine, unless given as flags: {', '.join(automatic)}.", file=sys.stderr)
    settings = in_file | _upgrades(script, state) | edited
    return {name: value for name, value in settings.items() if name not in automatic}, given


def _upgrades(script: Script, state: dict[str, Any]) -> dict[str, Any]:
    """A copy of a script may have dropped a flag."""
    return {name: value for name, value in state.get("upgrades", {}).items() if name in vars(script.settings())}


def _has_a_state(folder: Path) -> bool:
    return (folder / STATE_FILE).exists() or (folder / PREVIOUS_STATE_FILE).exists()


def _given_in(file: Path, settings: dict[str, Any]) -> set[str]:
    if line := GIVEN_LINE.match(file.read_bytes()):
        return set(line[1].decode().split())
    return {name for name, value in settings.items() if value is not None}
