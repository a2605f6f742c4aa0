"""Ending a process that is waited for and does no work, as when it is stopped or deadlocked."""

import contextlib
import threading
from collections.abc import Iterator

import psutil

from arena import stops

LOOKS = 8  # in the time allowed


class FreezeWatch:
    """Its end closes its pipe, which wakes whoever waits. It counts looks, so a suspended job does not seem frozen."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.ended: set[int] = set()
        self._awaited: list[int] = []
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    @contextlib.contextmanager
    def awaiting(self, pids: list[int]) -> Iterator[None]:
        self._awaited = pids
        try:
            yield
        finally:
            self._awaited = []

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        seen: dict[int, tuple[float, int]] = {}  # by pid: its activity, and the looks since that last grew
        while not self._closed.wait(min(self.seconds / LOOKS, threading.TIMEOUT_MAX)):
            earlier, seen = seen, {}
            for pid in self._awaited:
                with contextlib.suppress(psutil.Error):
                    used = _activity(psutil.Process(pid))
                    before, looks = earlier.get(pid, (None, 0))
                    seen[pid] = used, looks + 1 if used == before else 0
                    if seen[pid][1] >= LOOKS:
                        self.ended.add(pid)
                        stops.end_tree(pid)


def _activity(process: psutil.Process) -> float:
    """It grows with any work. A game that mostly sleeps uses next to no CPU time, but it does wake."""
    family = process, *process.children(recursive=True)
    return sum(sum(one.cpu_times()[:2]) + sum(one.num_ctx_switches()) for one in family)
