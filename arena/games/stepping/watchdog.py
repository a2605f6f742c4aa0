"""Guards around a game's code, which may raise, hang, or still be at work when the run must stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from arena import stops
from arena.common.user_code import failure
from arena.errors import GameError, UserError

CHECKS = 4  # on a game's pulse, in each span of its timeout


@contextmanager
def blame(env_id: str, in_search: bool = False) -> Iterator[None]:
    """Report what is raised inside as the game's failure."""
    try:
        yield
    except (MemoryError, GameError, UserError):
        raise
    except (Exception, SystemExit) as error:
        what = f"A copy of {env_id} failed in search" if in_search else f"The game {env_id} failed"
        raise failure(what, error) from None


@contextmanager
def watchdog(seconds: float, pulse: Any = (0,), heeds_stops: bool = True) -> Iterator[None]:
    """Raise inside code that leaves `pulse[0]` unchanged for too long, so that its traceback shows where it hung."""
    if not hasattr(signal, "setitimer") or threading.current_thread() is not threading.main_thread():
        yield
        return
    last, silent_checks = pulse[0], 0

    def look(*_: Any) -> None:
        nonlocal last, silent_checks
        if heeds_stops:
            stops.check()
            signal.setitimer(signal.ITIMER_REAL, min(pause, stops.seconds_left()), pause)
        last, silent_checks = pulse[0], silent_checks + 1 if pulse[0] == last else 0
        if silent_checks == CHECKS:
            raise TimeoutError(f"it hung: no answer in {seconds:g} s (--game-timeout raises the limit)")

    previous = signal.signal(signal.SIGALRM, look)
    pause = seconds / CHECKS
    signal.setitimer(signal.ITIMER_REAL, min(pause, stops.seconds_left()) if heeds_stops else pause, pause)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
