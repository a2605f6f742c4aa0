"""Requests to stop: signals, and a run's time limit. Work that may take long calls `check` wherever it is safe to stop.

A signal does one of three things. While a program loads, it exits. In a command, it raises `Stopped`. Where there is
work to save, it is only noted, and `check` raises if that work has not come to rest in a few seconds.
"""

import atexit
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
GRACE = 2.0  # seconds for an iteration to end by itself


class Stopped(KeyboardInterrupt):
    """By a signal, or if `number` is 0, by the time limit. It is no `Exception`, so a game cannot swallow it."""

    def __init__(self, number: int = 0) -> None:
        super().__init__(number)
        self.number = number


@dataclass
class _Requests:
    number: int = 0  # of the first signal
    received_at: float = math.inf
    deadline: float = math.inf  # at which matches are cut short, on the clock of `time.monotonic`
    owns_process: bool = False  # a command line started us, so the process's children are ours too
    in_child: bool = False
    depth: int = 0  # of the blocks that handle signals; a request lasts until the outermost has ended


requests = _Requests()


def is_the_program(name: str) -> bool:
    """Whether the script of this name was started from a command line, and not imported by another program."""
    return _names(sys.argv[0], name)


def _names(word: str, program: str) -> bool:
    program = program.replace("-", "_")
    return Path(word).stem.replace("-", "_") in (program, f"arena_{program}")


def heed_signals(file: str) -> None:
    """For the top of a script: a signal during its slow imports then gives one line, and no traceback."""
    if is_the_program(Path(file).stem):
        own_the_process(Path(file).stem)


def own_the_process(name: str) -> None:
    """Only if the interpreter was started for that program. A notebook's `%run` sets `sys.argv` too."""
    if any(_names(word, name) for word in sys.orig_argv) and not (requests.in_child or requests.owns_process):
        requests.owns_process = True
        # Threads that spin while they wait for each other collapse on a busy machine. torch reads this as it loads.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        atexit.register(end_descendants)  # the first to be registered, and so the last to run
        for number in _heeded():
            signal.signal(number, _exit_at_once)
        _let_forks_be_terminated()


def become_a_child() -> None:
    """Ctrl-C and schedulers signal the whole group. The parent saves, and then ends its children."""
    requests.in_child = True
    for number in _heeded():
        signal.signal(number, lambda *_: None)  # not SIG_IGN, which a game's own processes would inherit
    _let_forks_be_terminated()
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)


@contextmanager
def blocked() -> Iterator[None]:
    """Signals wait, here and in any child that is started meanwhile, until that calls `become_a_child`."""
    with ExitStack() as restore:
        if hasattr(signal, "pthread_sigmask"):
            earlier = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
            restore.callback(signal.pthread_sigmask, signal.SIG_SETMASK, earlier)
        yield


@contextmanager
def raising() -> Iterator[None]:
    report = sys.unraisablehook
    # A signal may land in a callback of numba's, which cannot raise. The next `check` then does.
    sys.unraisablehook = lambda lost: None if isinstance(lost.exc_value, Stopped) else report(lost)
    try:
        with _handled_by(_raise):
            yield
    finally:
        sys.unraisablehook = report


@contextmanager
def noting(deadline: float = math.inf) -> Iterator[None]:
    earlier = requests.deadline
    try:
        with _handled_by(_note):
            requests.deadline = min(deadline, earlier)
            yield
    finally:
        requests.deadline = earlier


def ask(number: int) -> None:
    """As if that signal had come."""
    if number and not requests.number:
        requests.number, requests.received_at = number, time.monotonic()


def wanted() -> bool:
    """Whether work that can be cut short, such as a match, should be."""
    return bool(requests.number) or time.monotonic() > requests.deadline


def seconds_left() -> float:
    """Until `check` will surely raise."""
    return max(min(requests.received_at, requests.deadline) + GRACE - time.monotonic(), 0) + 0.05


def check() -> None:
    if time.monotonic() > min(requests.received_at, requests.deadline) + GRACE:
        raise Stopped(requests.number)


def end_descendants(pid: int | None = None) -> None:
    """Kill what a process has started, and what those have: by default, whatever a game has left running under ours."""
    if hasattr(psutil := sys.modules.get("psutil"), "wait_procs") and psutil:  # or nothing has been started yet
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(pid).children():
                with suppress(psutil.Error):
                    if "resource_tracker" not in " ".join(child.cmdline()):  # Python's own, which clears up after us
                        end_tree(child.pid)


def end_tree(pid: int | None) -> None:
    import psutil

    with suppress(psutil.Error):
        (process := psutil.Process(pid)).suspend()  # so that it starts no more
        end_descendants(pid)
        process.kill()


def describe(number: int) -> str:
    return f"Stopped by {signal.Signals(number).name}"


def _let_forks_be_terminated() -> None:
    """A process that a game forks would inherit our handlers, and outlive the game's own `terminate`."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))


def _heeded() -> list[int]:
    """Under `nohup`, a hang-up stays ignored."""
    hang_up = getattr(signal, "SIGHUP", None)
    return [number for number in SIGNALS if number != hang_up or signal.getsignal(number) != signal.SIG_IGN]


@contextmanager
def _handled_by(handler: Callable[[int, Any], None]) -> Iterator[None]:
    with ExitStack() as restore:
        requests.depth += 1
        restore.callback(_leave)
        if threading.current_thread() is threading.main_thread() and (handler is _note or not requests.in_child):
            for number in _heeded():
                restore.callback(signal.signal, number, signal.signal(number, handler) or signal.SIG_DFL)
        yield


def _leave() -> None:
    requests.depth -= 1
    if not requests.depth:
        if requests.number and requests.owns_process:  # it has said so, and is on its way out
            for number in _heeded():
                signal.signal(number, signal.SIG_IGN)
        requests.number, requests.received_at = 0, math.inf


def _exit_at_once(number: int, _: Any) -> None:
    with suppress(OSError):
        os.write(2, f"{describe(number)}.\n".encode())
    end_descendants()
    os._exit(128 + number)


def _raise(number: int, _: Any) -> None:
    # Launchers may pass one Ctrl-C on as several, which must not interrupt the clearing up.
    if not requests.number or time.monotonic() > requests.received_at + 1:
        ask(number)
        raise Stopped(number)


def _note(number: int, _: Any) -> None:
    if number == signal.SIGINT and time.monotonic() > requests.received_at + 1:
        raise KeyboardInterrupt  # a second Ctrl-C means now, with nothing more saved
    ask(number)
    if hasattr(signal, "getitimer") and (pause := signal.getitimer(signal.ITIMER_REAL)[1]):
        signal.setitimer(signal.ITIMER_REAL, min(seconds_left(), pause), min(GRACE, pause))  # wake a game's watchdog
