"""Child processes that start light and never outlive their parent."""

import contextlib
import math
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing import resource_tracker
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import ModuleType
from typing import Any

import psutil

from arena import stops, streams
from arena.common import user_code
from arena.common.quotas import cpu_quota

CONTEXT = multiprocessing.get_context("spawn")
HOME = Path(__file__).resolve().parents[2]  # scripts that lie beside the package move with it, and are known by name
PARENT = "ARENA_PARENT_PID"  # a run saves and stops once the process that this names is gone


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(round(min(cores, cpu_quota())), 1)


def spawn(name: str, target: Callable[..., None], *arguments: Any, with_script: bool = False) -> BaseProcess:
    """`with_script` is for a child that needs something defined in the running script."""
    definitions = None if with_script else user_code.of_the_program()
    process = CONTEXT.Process(target=_run, args=(target, arguments, definitions), name=name, daemon=True)
    main = sys.modules["__main__"]
    if not with_script:
        sys.modules["__main__"] = ModuleType("__main__")  # or the child would import the script, and torch with it
    try:
        if os.name == "posix":
            with stops.blocked():
                resource_tracker.ensure_running()  # apart, since starting it unblocks signals
        with stops.blocked():
            process.start()
    finally:
        sys.modules["__main__"] = main
    return process


def stop(processes: list[BaseProcess], grace: float = 2.0) -> None:
    """End these, and whatever they have started and left running."""
    descendants: list[psutil.Process] = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            descendants += psutil.Process(process.pid).children(recursive=True) if process.is_alive() else []
    for process in processes:
        process.join(grace)
        if process.is_alive():
            stops.end_tree(process.pid)
            process.join()
            grace = 0
    for descendant in descendants:
        with contextlib.suppress(psutil.Error):
            descendant.kill()


def ready(lines: list[Any], seconds: float) -> list[Any]:
    """The pipes that have a message. On Windows, Ctrl-C ends the wait with an error, once our handler has noted it."""
    try:
        return wait(lines, seconds)
    except InterruptedError:
        return []


def answers(line: Any, seconds: float = math.inf) -> bool:
    """Whether a message comes down a pipe within so many seconds. A request to stop is heeded meanwhile."""
    give_up = time.monotonic() + seconds
    while not ready([line], min(seconds, 0.25)):
        stops.check()
        if time.monotonic() > give_up:
            return False
    return True


def cause_of_death(process: BaseProcess) -> str:
    process.join(1)
    code = process.exitcode or 0
    return f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"


def _run(target: Callable[..., None], arguments: tuple[Any, ...], definitions: bytes | None) -> None:
    stops.become_a_child()
    if definitions:
        vars(sys.modules["__main__"]).update(pickle.loads(definitions))
    multiprocessing.current_process().daemon = False  # a daemon may have no children
    threading.Thread(target=_follow_parent, daemon=True).start()
    try:
        with streams.forgiving():
            target(*arguments)
    finally:
        stops.end_descendants()


def _follow_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    stops.end_descendants()
    os._exit(1)
