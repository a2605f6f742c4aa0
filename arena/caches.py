"""Somewhere for numba and matplotlib to write, where neither the install nor the home folder can be written to."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path


def find_room() -> None:
    """A private folder that lasts as long as this process, since a cache holds code. Children inherit it."""
    home_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    if _can_write(home_cache):
        return
    wanted = ["MPLCONFIGDIR"] if _can_write(Path(__file__).parent) else ["MPLCONFIGDIR", "NUMBA_CACHE_DIR"]
    for name in wanted:
        if name not in os.environ:
            os.environ[name] = tempfile.mkdtemp(prefix="arena-")
            atexit.register(shutil.rmtree, os.environ[name], ignore_errors=True)


def _can_write(path: Path) -> bool:
    nearest = next(folder for folder in (path, *path.parents) if os.path.exists(folder))
    return nearest.is_dir() and os.access(nearest, os.W_OK)
