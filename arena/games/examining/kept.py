"""What the experiments found, kept in the user's cache so that the next command need not repeat them."""

import hashlib
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

from arena.common.user_code import is_user_code, load_module
from arena.games.examining.survey import Survey

T = TypeVar("T")


def stamp_of(env_id: str, survey: Survey, source: str) -> str:
    """It changes with the game's `source`, its spaces, its first random games, the files beside it, and our own."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    if is_user_code(env_id) and (own := getattr(load_module(env_id.rpartition(":")[0]), "__file__", None)):
        files += sorted(Path(own).parent.glob("*.*"))  # its tables, say
    changes = []
    for file in files:
        with suppress(OSError):  # it may have gone since
            changes.append((file.name, file.stat().st_size, file.stat().st_mtime_ns))
    turns = [(turn.views, *(array.tobytes() for array in turn[1:])) for turn in survey.turns]
    declared = {name: value for name, value in survey.game.traits.items() if name != "symmetries"}  # which are code
    return _digest(source, changes, survey.trial.layout, declared, turns)


def recalled(question: Any, stamp: str, find: Callable[[], T], afresh: bool = False) -> T:
    """The answer that was kept under this stamp, or else what `find` gives. Without a stamp, nothing is kept."""
    if not stamp:
        return find()
    file = platformdirs.user_cache_path("arena-selfplay") / "traits" / _digest(question)
    with suppress(Exception):  # a file that is missing or damaged only costs time
        kept_stamp, answer = pickle.loads(file.read_bytes())
        if kept_stamp == stamp and not afresh:
            return answer
    answer = find()
    with suppress(OSError, pickle.PicklingError):
        file.parent.mkdir(parents=True, exist_ok=True)
        (partial := file.with_suffix(f".{os.getpid()}")).write_bytes(pickle.dumps((stamp, answer)))
        partial.replace(file)
    return answer


def _digest(*parts: Any) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
