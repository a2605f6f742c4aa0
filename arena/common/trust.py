"""The games and networks that this user has trained with on this machine, which a stored run may therefore name."""

import contextlib
import hashlib
import sys
from pathlib import Path
from typing import Any

import platformdirs


def remember(name: str, kwargs: dict[str, Any] | None = None) -> None:
    """Where nothing can be written, tools ask for the name again."""
    with contextlib.suppress(OSError):
        mark = _mark(name, kwargs)
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.write_text(str(Path.cwd()), encoding="utf-8")


def is_remembered(name: str, kwargs: dict[str, Any] | None = None) -> bool:
    """The arguments count too, since they may name files or code. A module becomes importable as it was then."""
    source = name.rpartition(":")[0]
    if source == "__main__" or not (mark := _mark(name, kwargs)).is_file():
        return False
    if source.endswith(".py"):
        return Path(source).is_file()
    sys.path.insert(0, mark.read_text(encoding="utf-8"))
    return True


def _mark(name: str, kwargs: dict[str, Any] | None) -> Path:
    key = hashlib.sha256(ascii([name, kwargs or {}]).encode()).hexdigest()
    return platformdirs.user_state_path("arena-selfplay") / "own-code" / key
