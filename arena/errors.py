"""Failures that end in a message instead of a traceback."""

import difflib
import errno
import functools
import importlib
import multiprocessing
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, NoReturn

from arena import stops, streams

_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_NO_MEMORY = "can't allocate memory", "out of memory"  # torch's words for the CPU and for any GPU


class UserError(Exception):
    """A mistake in what the user asked for. The message names the cause and the cure."""


class RunError(Exception):
    """Work that had started cannot go on."""


class GameError(RunError):
    """A game raised, hung or broke its own description."""


class _GameExited(GameError):
    """A game called `sys.exit`. That is a failure in every phase, even where other faults count as bad input."""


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
    """Report a user's mistake (status 2), a failure (1) or a signal (128 and its number) without our traceback."""

    @functools.wraps(main)
    def guarded(*arguments: Any, **keywords: Any) -> None:
        with streams.forgiving(), stops.raising(), _one_word_on_a_full_disk():
            try:
                main(*arguments, **keywords)
            except KeyboardInterrupt as stop:
                if isinstance(stop, stops.Stopped) and not (stop.number or stops.requests.number):
                    _exit("Error: the time ran out before there was a result. Raise --max-seconds.", 1)
                _exit_stopped()
            except (UserError, RunError) as error:
                if stops.requests.number and isinstance(error, UserError):  # the signal broke what was being tried
                    _exit_stopped()
                _exit(f"Error: {error}", 2 if isinstance(error, UserError) else 1)
            except Exception as error:
                if stops.requests.number:  # an import that a signal cuts short may raise anything
                    _exit_stopped()
                if isinstance(error, MemoryError) or any(words in str(error) for words in _NO_MEMORY):
                    _exit("Error: the memory ran out. Lower --num-envs or the network's size, or allow more.", 1)
                if isinstance(error, OSError) and error.errno in _NO_ROOM:
                    _exit(f"Error: Cannot write {error.filename or 'a file'}: {error.strerror}. Free some space.", 1)
                raise
            finally:
                for child in multiprocessing.active_children() if stops.requests.owns_process else ():
                    stops.end_tree(child.pid)  # or Python would wait for it
                if stops.requests.owns_process and stops.requests.number:
                    stops.end_descendants()  # a thread may be waiting for one
            if stops.requests.number:
                _exit_stopped()

    return guarded


@contextmanager
def _one_word_on_a_full_disk() -> Iterator[None]:
    """TensorBoard's thread prints a traceback, and then raises the same error in ours."""
    report = threading.excepthook
    threading.excepthook = lambda died: None if getattr(died.exc_value, "errno", 0) in _NO_ROOM else report(died)
    try:
        yield
    finally:
        threading.excepthook = report


def _exit_stopped() -> NoReturn:
    number = stops.requests.number or signal.SIGINT
    _exit(f"{stops.describe(number)}.", 128 + number)


def _exit(message: str, status: int) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)
