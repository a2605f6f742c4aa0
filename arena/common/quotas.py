"""What a container or a scheduler allows this process. Linux says so in its cgroups, of version 1 or 2."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

MOUNT, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_memory() -> float:
    """In bytes."""
    limits = [psutil.virtual_memory().total]
    for folder in _groups("memory"):
        limits += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
    if hasattr(psutil, "RLIMIT_AS") and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(cap)
    return min(limits)


def cpu_quota() -> float:
    """In cores; infinite where there is none."""
    shares = [math.inf]
    for folder in _groups("cpu"):
        older = _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        if len(numbers := _numbers(folder / "cpu.max") or older) == 2:
            shares.append(numbers[0] / numbers[1])
    return min(shares)


def _groups(controller: str) -> Iterator[Path]:
    """The process's own groups and all above them, since any may set a limit."""
    for line in _read(MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(os.path.relpath(path, "/"))
            yield from (MOUNT / controllers / group for group in (own, *own.parents))


def _numbers(path: Path) -> list[int]:
    """`max` and -1 stand for no limit, and are left out."""
    return [int(word) for word in _read(path).split() if word.isdecimal()]


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text()
    return ""
