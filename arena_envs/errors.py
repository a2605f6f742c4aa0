"""Failures that end in a message instead of a traceback."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class UserError(Exception):
    """A mistake in what the user asked for. The message names the cause and the cure."""


class RunError(Exception):
    """Work that had started cannot go on."""


class GameError(RunError):
    """A game raised, hung or broke its own description."""


def did_you_mean(given: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the nearest choice, or nothing if none is near."""
    nearest = difflib.get_close_matches(given, list(choices), n=1, cutoff=0.55)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def import_extra(module: str, packages: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(f"{purpose} needs a missing package ({error}). Install it: pip install {packages}") from None
