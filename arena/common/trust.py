"""The games and networks that this user has trained with on this machine, which a stored run may therefore name."""

import contextlib
import hashlib
import os
import sys
from pathlib import Path
from typing import Any

import platformdirs


def remember(name: str, kwargs: dict[str, Any] | None = None) -> None:
    """Where nothing can be written, tools ask for the name again."""
    with contextlib.suppress(OSError):
        mark = _mark(name, kwargs)
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.write_bytes(os.getcwdb())


def is_remembered(name: str, kwargs: dict[str, Any] | None = None) -> bool:
    """The arguments count too, since they may name files or code. A module becomes importable as it was then."""
    source = name.rpartition(":")[0]
    try:
        folder = os.fsdecode(_mark(name, kwargs).read_bytes())
    except OSError:  # there is no mark, or it may not be read
        return False
    if source.endswith(".py"):
        return os.path.isfile(source)
    if source != "__main__":
        sys.path.insert(0, folder)
    return source != "__main__"


def _mark(name: str, kwargs: dict[str, Any] | None) -> Path:
    key = hashlib.sha256(ascii([name, kwargs or {}]).encode()).hexdigest()
    return platformdirs.user_state_path("arena-selfplay") / "own-code" / key
