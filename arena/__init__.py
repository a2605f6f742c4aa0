"""What the training scripts share. `load_policy` is the way into a trained player, and `check_game` tests a game."""

import importlib
from typing import TYPE_CHECKING, Any

from arena import caches
from arena.stops import heed_signals

if TYPE_CHECKING:
    from arena.games.examining.probe import check_game
    from arena.play.policy import load_policy

__all__ = ["check_game", "heed_signals", "load_policy"]

caches.find_room()


def __getattr__(name: str) -> Any:
    # Imported on first use, so that tools which need no torch start at once.
    if module := {"load_policy": "arena.play.policy", "check_game": "arena.games.examining.probe"}.get(name):
        return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module 'arena' has no attribute {name!r}")
