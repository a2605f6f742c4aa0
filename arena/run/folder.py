"""A run's folder: made once, held by one process, and always holding a state that can be resumed."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from arena.common.config import settings_of, to_yaml
from arena.errors import _NO_ROOM, RunError, UserError
from arena.games.adapters.sources import game_name
from arena.run.logger import EVENT_FILES
from arena.run.resume import GIVEN, GIVEN_LINE, holds_a_run, state_stamp
from arena.run.setup import Setup
from arena_utils import ARGS_FILE, PREVIOUS_STATE_FILE, STATE_FILE, save_file, unused_path, write_whole


@contextmanager
def holding(setup: Setup) -> Iterator[Path]:
    """Make or reopen the run's folder, lock it, and write its settings."""
    args, state = setup.args, setup.state
    path = Path(args.resume or args.run_dir or "runs")
    try:
        path.mkdir(parents=True, exist_ok=True)
        path = path if args.resume or args.run_dir else _new_folder(path, setup)
        # The system releases this lock when its process dies, however it dies.
        lock = filelock.FileLock(path / ".lock", blocking=False).acquire()
    except filelock.Timeout:
        raise UserError(f"Another process is training in {path}. Stop it, or use another folder.") from None
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise RunError(f"Cannot write to {path}: {error.strerror}. Free some space.") from None
        raise UserError(f"Cannot write to {path}: {error.strerror}. Give a writable folder with --run-dir.") from None
    with lock:
        if not args.resume and holds_a_run(path):
            raise UserError(f"{path} already holds a run. Continue it with --resume.")
        if state and state["read_at"] != state_stamp(path):
            raise UserError(f"Another process was training in {path} until a moment ago. Resume it again.")
        _write_settings(path / ARGS_FILE, setup)
        if state and state["fell_back"] and (path / STATE_FILE).exists():  # or the next save would make it the spare
            kept = (path / STATE_FILE).replace(unused_path(path / "state.damaged"))
            for number, events in enumerate(sorted(path.glob(EVENT_FILES))):  # which are about to be cut back
                write_whole(kept.with_name(f"events.{kept.name}.{number}"), events.read_bytes())
            setup.notices.append(f"The damaged state is kept as {kept}.")
        yield path


def save_state(folder: Path, state: dict[str, Any]) -> None:
    """Keep the old state as the previous one. At no moment is either file missing or half written."""
    newest, fresh, spare = (folder / name for name in (STATE_FILE, "state.next", "state.spare"))
    save_file(fresh, "state", state)
    try:
        if newest.exists():
            spare.unlink(missing_ok=True)
            try:
                os.link(newest, spare)
            except OSError:  # a file system without hard links
                shutil.copyfile(newest, spare)
            spare.replace(folder / PREVIOUS_STATE_FILE)
            spare.unlink(missing_ok=True)  # renaming one link onto another of the same file leaves both
        fresh.replace(newest)
    except OSError as error:
        raise RunError(f"Cannot write {newest}: {error.strerror}. Free some space or fix permissions.") from None


def _write_settings(file: Path, setup: Setup) -> None:
    """A file that is not as the run wrote it may hold a user's edits, so it is kept."""
    settings = settings_of(setup.args)
    written = to_yaml(setup.state["args"] if setup.state else settings).encode()
    if file.exists() and GIVEN_LINE.sub(b"", found := file.read_bytes()) != written:
        write_whole(kept := unused_path(file.with_name(f"{ARGS_FILE}.earlier")), found)
        setup.notices.append(f"The earlier {ARGS_FILE} is kept as {kept}.")
    write_whole(file, f"{GIVEN}{' '.join(sorted(setup.given & settings.keys()))}\n{to_yaml(settings)}".encode())


def _new_folder(parent: Path, setup: Setup) -> Path:
    args = setup.args
    name = f"{game_name(args.env_id)}__{args.exp_name or setup.script}__{args.seed}__{time.strftime('%Y%m%d-%H%M%S')}"
    while True:
        with suppress(FileExistsError):  # another run took the name meanwhile
            (path := unused_path(parent / re.sub(r"[^\w.-]+", "-", name)[-200:])).mkdir()
            return path
