"""A run's folder: made once, held by one process, and always holding a state that can be resumed."""

import os
import re
import shutil
import time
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


class RunFolder:
    def __init__(self, setup: Setup) -> None:
        args = setup.args
        self.path = Path(args.resume or args.run_dir or _new_folder(setup))
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            # The system releases this lock when its process dies, however it dies.
            self._lock = filelock.FileLock(self.path / ".lock", blocking=False)
            self._lock.acquire()
        except filelock.Timeout:
            raise UserError(f"Another process is training in {self.path}. Stop it, or use another folder.") from None
        except OSError as error:
            raise _cannot_make(self.path, error) from None
        try:
            if not args.resume and holds_a_run(self.path):
                raise UserError(f"{self.path} already holds a run. Continue it with --resume.")
            if setup.state and setup.state["read_at"] != state_stamp(self.path):
                raise UserError(f"Another process was training in {self.path} until a moment ago. Resume it again.")
            self._write_settings(setup)
        except (RunError, UserError):
            self.close()
            raise
        if setup.state and setup.state["fell_back"] and (self.path / STATE_FILE).exists():
            # Or the next save would keep it as the spare.
            kept = (self.path / STATE_FILE).replace(unused_path(self.path / "state.damaged"))
            for number, events in enumerate(sorted(self.path.glob(EVENT_FILES))):  # which are about to be cut back
                write_whole(kept.with_name(f"events.{kept.name}.{number}"), events.read_bytes())
            setup.notices.append(f"The damaged state is kept as {kept}.")

    def _write_settings(self, setup: Setup) -> None:
        """A file that is not as the run wrote it may hold a user's edits, so it is kept."""
        file, settings = self.path / ARGS_FILE, settings_of(setup.args)
        written = to_yaml(setup.state["args"] if setup.state else settings).encode()
        if file.exists() and GIVEN_LINE.sub(b"", found := file.read_bytes()) != written:
            write_whole(kept := unused_path(self.path / f"{ARGS_FILE}.earlier"), found)
            setup.notices.append(f"The earlier {ARGS_FILE} is kept as {kept}.")
        write_whole(file, f"{GIVEN}{' '.join(sorted(setup.given & settings.keys()))}\n{to_yaml(settings)}".encode())

    def save_state(self, state: dict[str, Any]) -> None:
        """Keep the old state as the previous one. At no moment is either file missing or half written."""
        newest, fresh, spare = (self.path / name for name in (STATE_FILE, "state.next", "state.spare"))
        save_file(fresh, "state", state)
        try:
            if newest.exists():
                spare.unlink(missing_ok=True)
                try:
                    os.link(newest, spare)
                except OSError:  # a file system without hard links
                    shutil.copyfile(newest, spare)
                spare.replace(self.path / PREVIOUS_STATE_FILE)
                spare.unlink(missing_ok=True)  # renaming one link onto another of the same file leaves both
            fresh.replace(newest)
        except OSError as error:
            raise RunError(f"Cannot write {newest}: {error.strerror}. Free some space or fix permissions.") from None

    def close(self) -> None:
        self._lock.release()


def _cannot_make(path: Path, error: OSError) -> Exception:
    if error.errno in _NO_ROOM:
        return RunError(f"Cannot write to {path}: {error.strerror}. Free some space.")
    return UserError(f"Cannot write to {path}: {error.strerror}. Give a writable folder with --run-dir.")


def _new_folder(setup: Setup) -> Path:
    args = setup.args
    name = f"{game_name(args.env_id)}__{args.exp_name or setup.script}__{args.seed}__{time.strftime('%Y%m%d-%H%M%S')}"
    name = re.sub(r"[^\w.-]+", "-", name)[-200:]
    for attempt in range(1, 10_000):
        path = Path("runs", name if attempt == 1 else f"{name}-{attempt}")
        try:
            path.mkdir(parents=True)
            return path
        except FileExistsError:
            continue
        except OSError as error:
            raise _cannot_make(path, error) from None
    raise UserError("Cannot make a folder under runs/. Give one with --run-dir.")
