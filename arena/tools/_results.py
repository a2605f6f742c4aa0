"""Reading what training, evaluate and sweep left in a folder, and the commands that add to it."""

import csv
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from arena.common.config import command_line
from arena.common.user_code import is_user_code
from arena.errors import UserError
from arena.games import GameSpec
from arena.judge.tables import read_csv
from arena_utils import ARGS_FILE, POOL_FOLDER, DamagedFile, listed_snapshots, load_state

# For each table of ours, a column of text and the columns of numbers that it always has.
COLUMNS = {
    "ratings.csv": "player order elo elo_low elo_high nash_weight",
    "win_rates.csv": "opponent score",
    "cross_play.csv": "opponent return",
    "returns.csv": "player return",
    "mcts_budgets.csv": "player simulations score low high threshold",
    "mcts_strength.csv": "player threshold",
    "lineage.csv": "event generation policy member",
    "summary.csv": "group seeds best mean",
    "curves.csv": "group timesteps value",
    "improvement.csv": "variant probability low high",
}


@dataclass
class RunFacts:
    spec: GameSpec
    timesteps: int
    network: str | None
    newest: Path  # the best member's newest snapshot
    curves: dict[str, dict[int, float]]  # of its outside measures

    @property
    def flags(self) -> list[str]:
        """What a tool must be told again, since loading never runs code that a file names."""
        game = ["--env-id", self.spec.env_id] if is_user_code(self.spec.env_id) else []
        return game + (["--network", self.network] if self.network else [])


def is_run(folder: Path) -> bool:
    return (folder / ARGS_FILE).exists()


def read_run(folder: Path) -> RunFacts:
    state, _ = load_state(folder, lambda _: None)
    own = [found for found in listed_snapshots(state["parts"]["pool"]) if found[:2] == tuple(state["best"][0])]
    newest = folder / POOL_FOLDER / own[-1].path if own else folder
    curves = state["parts"].get("jury", {}).get("curves", {})
    return RunFacts(GameSpec.from_dict(state["game"]), state["timesteps"], state["args"]["network"], newest, curves)


def read_table(path: Path) -> list[dict[str, str]]:
    text, *numbers = COLUMNS.get(path.name, "").split() or [""]
    try:
        rows = read_csv(path)
        for row in rows if text else ():
            _ = row[text], [float(row[name] or "nan") for name in numbers]
    except (OSError, ValueError, KeyError, csv.Error):
        raise DamagedFile(f"{path} is damaged, or is not an Arena self-play file.") from None
    return rows


def stale_runs(folder: Path, rows: list[dict[str, str]]) -> list[str]:
    """For each run that has trained on since these results were made, a sentence that says so."""
    judged: dict[Path, int] = {}
    for row in rows:
        run = folder if is_run(folder) else run_of(Path(row.get("source") or folder))
        if run and (steps := row.get("run_timesteps") or row.get("timesteps")):  # version 0.1 has only the second
            judged[run] = max(judged.get(run, 0), int(steps))
    sentences = []
    for run, then in judged.items():
        try:
            now = read_run(run).timesteps
        except UserError:
            continue
        if now != then:
            sentences.append(f"{run.name} was judged at {then:,} timesteps, and now has {now:,}.")
    return sentences


def python_command(*words: Any) -> str:
    """With the interpreter that has this package, by its short name if the shell would find it."""
    return command_line(["python" if shutil.which("python") == sys.executable else sys.executable, *words])


def run_of(source: Path) -> Path | None:
    """The run that a player is, or is a snapshot of."""
    return next((path for path in (source, *source.parents[:4]) if is_run(path)), None)
