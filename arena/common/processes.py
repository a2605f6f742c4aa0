"""Child processes that start light and never outlive their parent."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from types import ModuleType
from typing import Any

CONTEXT = multiprocessing.get_context("spawn")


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
    for process in processes:
        process.join(grace)
        if process.is_alive():
            process.kill()
            process.join()
            grace = 0


def cause_of_death(process: BaseProcess) -> str:
    process.join(1)
    code = process.exitcode or 0
    return f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"


def _run(target: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    # Ctrl-C and schedulers signal the whole group; the parent saves, then stops its children.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=_follow_parent, daemon=True).start()
    target(*arguments)


def _follow_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
