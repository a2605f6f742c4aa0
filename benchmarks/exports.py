"""Exported files: `python -m benchmarks.exports speed RUN...`, or `connectx RUN PYTHON`."""

import json
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tyro

ROOT = Path(__file__).parent.parent
IN_NODE = """
const bot = await import(process.argv[1]), games = JSON.parse((await import("node:fs")).readFileSync(process.argv[2]));
const decisions = games.flatMap((game) => game.decisions), began = performance.now();
for (const { observation, mask, seat } of decisions) bot.act(observation, mask, seat);
console.log((performance.now() - began) / decisions.length);
"""
IN_KAGGLE = """
import importlib.util, sys
from kaggle_environments import make

wins, longest, games = 0, 0, int(sys.argv[2])
for number in range(games):
    game, seat = make("connectx"), number % 2
    last = game.run([sys.argv[1], "negamax"][:: -1 if seat else 1])[-1][seat]
    wins += last.status == "DONE" and last.reward == 1
    longest = max(longest, *(step[seat]["duration"] for step in game.logs if step and step[seat]))
print(f"Won {wins} of {games}. The longest move took {longest:.2f} s. torch: {importlib.util.find_spec('torch')}")
"""


def speed(runs: tuple[Path, ...], /) -> None:
    """Milliseconds for a move, from a cold start, over the games that are exported beside each file."""
    for run in runs:
        with tempfile.TemporaryDirectory() as folder:
            python, module = Path(folder, "bot.py"), Path(folder, "bot.mjs")
            for out in (python, module):
                subprocess.run([sys.executable, "-m", "arena", "export", run, "--out", out], check=True)
            games = Path(f"{module}.games.json")
            decisions = [decision for game in json.loads(games.read_text()) for decision in game["decisions"]]
            act, began = runpy.run_path(str(python))["act"], time.perf_counter()
            for decision in decisions:
                act(decision["observation"], decision["mask"], decision["seat"])
            in_python = 1000 * (time.perf_counter() - began) / len(decisions)
            in_node = subprocess.check_output(["node", "--input-type=module", "-e", IN_NODE, module.as_uri(), games])
            print(f"{run}: {in_python:.2f} ms in Python, and {float(in_node):.2f} ms in Node")


def connectx(run: Path, python: Path, /, games: int = 100) -> None:
    """Against Kaggle's negamax. `python` is that of a virtual environment with kaggle-environments."""
    with tempfile.TemporaryDirectory() as folder:
        submission = Path(folder, "submission.py")
        subprocess.run([sys.executable, ROOT / "examples/connectx.py", run, submission], check=True)
        subprocess.run([python, "-I", "-c", IN_KAGGLE, submission, str(games)], check=True)


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"speed": speed, "connectx": connectx})
