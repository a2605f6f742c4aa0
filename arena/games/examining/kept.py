"""What the experiments found, kept in the user's cache so that the next command need not repeat them."""

import hashlib
import os
import pickle
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import platformdirs

from arena.common.user_code import is_user_code, load_module
from arena.games.adapters.copies import Copier
from arena.games.examining.survey import Survey

T = TypeVar("T")
DATA = int, float, str, tuple, list, dict, np.ndarray


def stamp_of(env_id: str, survey: Survey, source: str) -> str:
    """It changes with the game's `source`, its spaces and its first random games, and with our own code.

    A user's game may also read settings from anywhere, so its state, its constants and the files beside it count too.
    Where those cannot be read, there is no stamp.
    """
    turns = [(turn.views, *(array.tobytes() for array in turn[1:])) for turn in survey.turns]
    declared = {name: value for name, value in survey.game.traits.items() if name != "symmetries"}  # which are code
    parts = [source, survey.trial.layout, declared, turns, _changes(Path(__file__).parents[1].rglob("*.py"))]
    try:
        if is_user_code(env_id):
            names = vars(load_module(env_id.rpartition(":")[0]))
            constants = [value for name, value in names.items() if isinstance(value, DATA) and name[:2] != "__"]
            beside = Path(names["__file__"]).parent.glob("*.*")
            parts += [Copier(survey.game).contents(), pickle.dumps(constants), _changes(beside)]
    except Exception:
        return ""
    return _digest(*parts)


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


def _changes(files: Iterable[Path]) -> list[tuple[str, int, int]]:
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(files) if file.is_file()]
