"""How long each way into the product takes: `python -m benchmarks.interfaces`. Keep the machine otherwise idle.

python -m benchmarks.interfaces times      each command and a move, on a small and a large game
python -m benchmarks.interfaces busy       two runs and a move, alone and beside two processes that only spin
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pettingzoo
import tyro

from arena import load_policy
from benchmarks.common import ROOT, train
from benchmarks.speed import training_speed


def seconds_of(*words: Any, until: str = "") -> float:
    """Of a Python command: to its end, or to its first line with `until` in it."""
    began, seconds = time.perf_counter(), 0.0
    with subprocess.Popen([sys.executable, *map(str, words)], cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        for line in process.stdout:
            if until and until in line and not seconds:
                seconds = time.perf_counter() - began
    if process.returncode:
        raise RuntimeError(f"{words} failed")
    return seconds or time.perf_counter() - began


def move_seconds(run: Path, env_id: str, moves: int, simulations: int = 0) -> tuple[float, float]:
    """From loading to the first move, and the mean of later ones."""
    game, began, times = pettingzoo.make("aec", env_id), time.perf_counter(), list[float]()
    policy = load_policy(run, simulations)
    while len(times) <= moves:
        game.reset(seed=len(times))
        policy.reset()
        while len(times) <= moves and not any(game.last()[2:4]):
            observation = game.last()[0]
            asked = time.perf_counter() if times else began
            action = policy.act(observation, game.agent_selection, game=game)
            times.append(time.perf_counter() - asked)
            game.step(action)
    return times[0], float(np.mean(times[1:]))


def times(games: tuple[str, ...] = ("classic/tictactoe", "classic/chess")) -> None:
    """The commands come in a user's order, from a first `describe` on a machine that has never seen the game."""
    for env_id in games:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["XDG_CACHE_HOME"], run = f"{scratch}/cache", Path(scratch, "run")
            flags = "--env-id", env_id, "--total-iterations", 1, "--run-dir", run
            found = {
                "a first describe": seconds_of("-m", "arena", "describe", env_id),
                "describe again": seconds_of("-m", "arena", "describe", env_id),
                "start-up": seconds_of("ppo_selfplay.py", *flags, until="Training on"),
                "resuming": seconds_of("ppo_selfplay.py", "--resume", run, until="Resuming"),
                "evaluate": seconds_of("-m", "arena", "evaluate", run, "random", "--games", 20, "--out", run / "e"),
                "export": seconds_of("-m", "arena", "export", run, "--out", run / "bot.py"),
            }
            found["loading"], found["a move"] = move_seconds(run, env_id, 200)
            found["loading search"], found["a move of 200 simulations"] = move_seconds(run, env_id, 10, 200)
        print(f"{env_id}:", ", ".join(f"{name} {seconds:.3g} s" for name, seconds in found.items()), flush=True)


def busy() -> None:
    jobs = {"a default run": "--max-seconds 30", "a run with pictures": "--env-id atari/pong --max-seconds 30"}
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as spinners:
        train(player := Path(scratch, "player"), "--total-iterations 1")
        for company in ("alone", "beside two busy processes"):
            for name, flags in jobs.items():
                print(f"{name}, {company}: {training_speed(Path(scratch, name, company), flags):,.0f}/s", flush=True)
            _, seconds = move_seconds(player, "classic/connect_four", 2000)
            print(f"a move, {company}: {1000 * seconds:.2f} ms", flush=True)
            for _ in range(2 * (company == "alone")):
                spinner = spinners.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
                spinners.callback(spinner.kill)


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"times": times, "busy": busy})
