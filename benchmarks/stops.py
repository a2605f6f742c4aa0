"""Every other way in which a run is stopped, at seeded random moments: `python -m benchmarks.stops`. Linux only.

After each, the status must be honest, the message clear, the run whole and resumable, and no process left.
"""

import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import psutil
import tyro

from arena_utils import ARGS_FILE, STATE_FILE
from benchmarks.faults import COMMON, ROOT, TARGETS, check, is_running, script_of, stamp

FAULTS = "SIGINT at launch", "SIGINT", "SIGTERM", "SIGHUP", "closed pipe", "full disk", "game exits", "game hangs"
PATIENCE = 120  # seconds for anything to happen, on however slow a machine


class Victim:
    """A launch of the script in a session of its own, as under a scheduler, with its output in a pipe."""

    def __init__(self, target: str, run: Path, iterations: int = 10**6) -> None:
        self.run, self.orders, self.output, self.reading = run, run.with_suffix(".orders"), b"", True
        self.orders.unlink(missing_ok=True)
        game = ["--env-id", "benchmarks.fickle:Fickle", "--env-kwargs", f"{{orders: '{self.orders}'}}"]
        start = [*f"{COMMON} {TARGETS[target]} --game-timeout 2".split(), *game, "--run-dir", str(run)]
        flags = ["--resume", str(run)] if (run / ARGS_FILE).exists() else start
        command = [sys.executable, f"{script_of(target)}.py", *flags, f"--total-iterations={iterations}"]
        self.process = psutil.Popen(
            command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
        )
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    def _read(self) -> None:
        os.set_blocking(self.process.stdout.fileno(), False)
        while self.reading and (text := self.process.stdout.read()) != b"":
            self.output += text or b""
            time.sleep(0.02)
        self.process.stdout.close()

    def wait_until(self, condition: Callable[[], object]) -> None:
        give_up = time.monotonic() + PATIENCE
        while not condition():
            assert self.process.poll() is None and time.monotonic() < give_up, f"it stopped:\n{self.output.decode()}"
            time.sleep(0.005)

    def wait_for_saves(self, count: int) -> None:
        for _ in range(count):
            before = stamp(self.run / STATE_FILE)
            self.wait_until(lambda before=before: stamp(self.run / STATE_FILE) != before)  # type: ignore[misc]

    def heeds_signals(self) -> bool:
        """Python starts in a few hundredths of a second, during which no program can do anything about Ctrl-C."""
        status = dict(line.split(":", 1) for line in Path(f"/proc/{self.process.pid}/status").read_text().splitlines())
        return bool(int(status["SigCgt"], 16) >> (signal.SIGTERM - 1) & 1)

    def family(self) -> list[psutil.Process]:
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(OSError):
                if os.getsid(process.pid) == self.process.pid and is_running(process):
                    found.append(process)
        return found

    def end(self) -> None:
        for process in self.family():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def strike(victim: Victim, fault: str, rng: random.Random) -> tuple[int, str]:
    """Returns the status that must follow, and words that must be said."""
    if fault == "SIGINT at launch":
        victim.wait_until(victim.heeds_signals)
        time.sleep(6 * rng.random())  # through the imports, the experiments, and the start of other processes
    elif fault == "closed pipe":
        victim.reading = False
        victim.wait_for_saves(3)
    else:
        victim.wait_for_saves(2)
        time.sleep(rng.random())
    if fault == "full disk":
        victim.process.rlimit(psutil.RLIMIT_FSIZE, (2000, 2000))
        return 1, "Cannot write"
    if fault.startswith("game"):
        victim.orders.with_suffix(".next").write_text("exit" if fault == "game exits" else "hang")
        victim.orders.with_suffix(".next").replace(victim.orders)
        return 1, "sys.exit" if fault == "game exits" else "it hung"
    number = getattr(signal, fault.split()[0], signal.SIGTERM)
    # A terminal signals the whole group, and `kill` one process.
    (os.killpg if number == signal.SIGINT or rng.random() < 0.5 else os.kill)(victim.process.pid, number)
    return 128 + number, "" if fault == "closed pipe" else f"Stopped by {number.name}"


def stop_once(target: str, run: Path, fault: str, rng: random.Random) -> float:
    """Returns the seconds from the fault to the exit."""
    victim = Victim(target, run)
    try:
        status, words = strike(victim, fault, rng)
        began = time.monotonic()
        found, seconds = victim.process.wait(PATIENCE), time.monotonic() - began
        while left := victim.family():
            assert time.monotonic() < began + seconds + 20, f"{fault}: {left} outlived the run"
            time.sleep(0.02)
        victim.reader.join()
        output = victim.output.decode()
        assert found == status and "Traceback" not in output, f"{fault}: status {found} after:\n{output}"
        assert output.count("Error: " if status == 1 else "Stopped by") >= bool(words), f"{fault}:\n{output}"
        assert not words or (words in output and output.count("Stopped") <= 1), f"{fault}:\n{output}"
    finally:
        victim.end()
    return seconds


def harass(target: str, folder: Path, faults: list[str], seed: int) -> dict[str, float]:
    """Returns the longest time that each kind of fault took to end the run."""
    rng, run, counters, slowest = random.Random(seed), folder / f"{target} é", (0, 0), dict.fromkeys(faults, 0.0)
    for fault in faults:
        slowest[fault] = max(slowest[fault], round(stop_once(target, run, fault, rng), 1))
        counters = check(run, counters)
    victim = Victim(target, run, counters[0] + 4)
    assert victim.process.wait(PATIENCE) == 0, victim.output.decode()
    assert check(run, counters)[0] >= counters[0] + 4
    return slowest


def main(targets: tuple[str, ...] = tuple(TARGETS), /, rounds: int = 4, seed: int = 0) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for target in targets:
            slowest = harass(target, Path(folder), [*FAULTS] * rounds, seed)
            print(
                f"{target}: every check held after {rounds * len(FAULTS)} faults. Slowest, in s: {slowest}", flush=True
            )


if __name__ == "__main__":
    tyro.cli(main)
