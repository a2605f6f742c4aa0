"""SIGKILL at seeded random moments, with a check of the run after each: `python -m benchmarks.faults`.

Victims are forked with the libraries already imported, so that kills land in this project's code, not in imports.
"""

import contextlib
import multiprocessing
import os
import random
import runpy
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
import tyro
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from arena import load_policy
from arena_utils import ARGS_FILE, POOL_FOLDER, STATE_FILE, listed_snapshots, load_file

ROOT = Path(__file__).parent.parent
COMMON = "--width 32 --num-envs 16 --num-threads 1 --save-seconds 0.05 --max-snapshots 3"
FLAGS = {
    "ppo_selfplay": "--num-steps 8 --size-population 2 --iterations-per-reload 2 --curriculum pfsp",
    "ppo_pbt": "--num-steps 8 --size-population 2 --iterations-per-reload 2 --fitness-games 4 --num-main-exploiters 1",
    "alphazero": "--simulations 4 --batch-size 64 --warmup-positions 0 --num-actors 1 --gate-games 4 --win-ratio 0.3",
    "brexit": "--simulations 4 --batch-size 64 --opponents random --games-per-generation 16 --eval-games 4",
    "imitate": "--teacher mcts:2 --batch-size 64 --replay-ratio 1",
    "impala": "--num-steps 8 --num-actors 1 --iterations-per-reload 2 --num-learning-policies 1 --agent opre",
}
SCRIPTS = tuple(FLAGS)
TARGETS = FLAGS | {"side_by_side": f"{FLAGS['ppo_selfplay']} --num-processes 2"}
MOMENTS = ("mid-save", "mid-resume", "at random")
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["arena.play.policy", "tyro", "torch.utils.tensorboard", "numba", "matplotlib.figure"])


def script_of(target: str) -> str:
    return target if target in SCRIPTS else "ppo_selfplay"


def _run_script(script: str, flags: list[str], log: Path) -> None:
    with log.open("w") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    sys.argv = [str(ROOT / f"{script_of(script)}.py"), *flags]
    runpy.run_path(sys.argv[0], run_name="__main__")


def launch(script: str, run: Path, iterations: int) -> Any:
    start = f"{COMMON} {TARGETS[script]}".split() + ["--run-dir", str(run)]
    flags = ["--resume", str(run)] if (run / ARGS_FILE).exists() else start
    process = CONTEXT.Process(
        target=_run_script, args=(script, [*flags, f"--total-iterations={iterations}"], _log(run))
    )
    process.start()
    return process


def _log(run: Path) -> Path:
    return run.with_suffix(".log")


def wait_until(process: Any, run: Path, condition: Callable[[], Any], pause: float = 0.005) -> None:
    deadline = time.monotonic() + 180
    while not condition():
        assert process.is_alive() and time.monotonic() < deadline, (
            f"the run stopped by itself:\n{_log(run).read_text()}"
        )
        time.sleep(pause)


def stamp(path: Path) -> int | None:
    with contextlib.suppress(FileNotFoundError):
        return path.stat().st_mtime_ns
    return None


def kill_once(script: str, run: Path, moment: str, rng: random.Random) -> None:
    settings, state = stamp(run / ARGS_FILE), stamp(run / STATE_FILE)
    process = launch(script, run, 10**6)
    try:
        if moment == "mid-resume":  # the settings are rewritten as soon as the folder is locked
            wait_until(process, run, lambda: stamp(run / ARGS_FILE) != settings, 0.0005)
            time.sleep(0.3 * rng.random() ** 3)
        else:
            for _ in range(2):  # the first save is of the state that it resumed from
                wait_until(process, run, lambda state=state: stamp(run / STATE_FILE) != state)  # type: ignore[misc]
                state = stamp(run / STATE_FILE)
            time.sleep(0.3 * rng.random())
        children = psutil.Process(process.pid).children(recursive=True)
        if moment == "mid-save":
            wait_until(process, run, (run / "state.next.partial").exists, 0.0001)
        assert process.is_alive(), _log(run).read_text()
    finally:
        process.kill()
        process.join()
    deadline = time.monotonic() + 30  # a child that is still importing notices only afterwards
    while alive := [child for child in children if is_running(child)]:
        assert time.monotonic() < deadline, f"{alive} outlived their parent"
        time.sleep(0.02)


def is_running(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def check(run: Path, before: tuple[int, int]) -> tuple[int, int]:
    """Returns the run's (iteration, timesteps), which must be no less than `before`."""
    for path in run.glob(f"{POOL_FOLDER}/*/*/*.pt"):
        load_file(path, "snapshot")
    for path in run.glob("state*.pt"):
        for named in listed_snapshots(load_file(path, "state")["parts"]["pool"]):
            assert (run / POOL_FOLDER / named.path).exists(), f"{path} names {named}, which is gone"
    last: dict[str, int] = {}
    for path in sorted(run.glob("events.out.tfevents.*")):
        for event in LegacyEventFileLoader(str(path)).Load():
            for value in event.summary.value:
                assert event.step >= last.get(value.tag, 0), f"{value.tag} doubles back at {event.step}"
                last[value.tag] = event.step
    if not (run / STATE_FILE).exists():
        assert before == (0, 0), "the state is gone"
        return before
    state = load_file(run / STATE_FILE, "state")
    load_policy(run)
    parts, now = state["parts"], (state["iteration"], state["timesteps"])
    if "population" in parts:
        counted = [sum(member[key] for member in parts["population"]["members"]) for key in ("iterations", "timesteps")]
        assert tuple(counted) == now == (now[0], now[0] * 16 * 8), f"the members count {counted}, and the run {now}"
    elif rows := parts["apprentice"]["notes"].get("winrates"):
        assert [row["generation"] for row in rows] == list(range(1, now[0] + 1)), "a generation was skipped"
    elif "buffer" in parts:
        assert parts["buffer"]["added"] == now[1] or now[1] > state["args"]["buffer_size"], "positions were lost"
    assert now >= before, f"the counters went back from {before} to {now}"
    return now


def torment(script: str, folder: Path, kills: int, seed: int) -> Counter[str]:
    rng, run, counters, counts = random.Random(seed), folder / f"{script} é", (0, 0), Counter[str]()
    for kill in range(kills):
        kill_once(script, run, moment := MOMENTS[kill % len(MOMENTS)], rng)
        counts[moment] += 1
        counts["left a half-written file"] += any(run.rglob("*.partial"))
        counters = check(run, counters)
    (process := launch(script, run, counters[0] + 4)).join()
    assert process.exitcode == 0, _log(run).read_text()
    assert check(run, counters)[0] == counters[0] + 4
    return counts


def main(scripts: tuple[str, ...] = tuple(TARGETS), /, kills: int = 18, seed: int = 0) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for script in scripts:
            print(
                f"{script}: every check held after {kills} kills: {dict(torment(script, Path(folder), kills, seed))}",
                flush=True,
            )


if __name__ == "__main__":
    tyro.cli(main)
