"""Failures that end in a message instead of a traceback."""

import difflib
import functools
import importlib
import sys
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any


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


def exits_cleanly(main: Callable[..., Any]) -> Callable[..., None]:
    """Report a user's mistake (status 2) or a failed run (status 1) as a message, without our traceback."""

    @functools.wraps(main)
    def guarded(*arguments: Any, **keywords: Any) -> None:
        try:
            main(*arguments, **keywords)
        except (UserError, RunError) as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(2 if isinstance(error, UserError) else 1)
        except KeyboardInterrupt:
            sys.exit(130)

    return guarded
