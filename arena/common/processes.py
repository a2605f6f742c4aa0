"""Child processes that start light and never outlive their parent."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import ModuleType
from typing import Any

import psutil

CONTEXT = multiprocessing.get_context("spawn")
HOME = Path(__file__).resolve().parents[2]  # scripts that lie beside the package move with it, and are known by name
PARENT = "ARENA_PARENT_PID"  # a run saves and stops once the process that this names is gone


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def spawn(name: str, target: Callable[..., None], *arguments: Any, with_script: bool = False) -> BaseProcess:
    """`with_script` is for a child that needs something defined in the running script."""
    process = CONTEXT.Process(target=_run, args=(target, arguments), name=name, daemon=True)
    main = sys.modules["__main__"]
    if not with_script:
        sys.modules["__main__"] = ModuleType("__main__")  # or the child would import the script, and torch with it
    try:
        process.start()
    finally:
        sys.modules["__main__"] = main
    return process


def stop(processes: list[BaseProcess], grace: float = 2.0) -> None:
    """End these, and whatever they have started and left running."""
    descendants = [child for process in processes if process.is_alive() for child in _descendants(process.pid)]
    for process in processes:
        process.join(grace)
        if process.is_alive():
            process.kill()
            process.join()
            grace = 0
    _kill(descendants)


def cause_of_death(process: BaseProcess) -> str:
    process.join(1)
    code = process.exitcode or 0
    return f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"


def _run(target: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    # Ctrl-C and schedulers signal the whole group; the parent saves, then stops its children.
    # A handler that does nothing, since a game's own processes would inherit SIG_IGN.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: None)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    multiprocessing.current_process().daemon = False  # a daemon may have no children
    threading.Thread(target=_follow_parent, daemon=True).start()
    try:
        target(*arguments)
    finally:
        _kill(_descendants(os.getpid()))


def _follow_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    _kill(_descendants(os.getpid()))
    os._exit(1)


def _descendants(pid: int | None) -> list[psutil.Process]:
    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.NoSuchProcess:
        return []


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()
