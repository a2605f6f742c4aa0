"""Reading what training, evaluate and sweep left in a folder, and the commands that add to it."""

import csv
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from arena.common import trust
from arena.common.config import command_line
from arena.common.user_code import is_user_code
from arena.errors import UserError
from arena.games import GameSpec
from arena.judge.statistics import Estimate
from arena.judge.tables import read_csv
from arena.tools._files import read_conditions
from arena.train.evaluator import stored_curves
from arena_utils import ARGS_FILE, PREVIOUS_STATE_FILE, STATE_FILE, DamagedFile, load_state

SWEEP_MARK = ".arena-sweep"  # in a sweep's folder from its start; it holds the path of the experiment file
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
    curves: dict[str, dict[int, Estimate]]  # of its outside measures

    @property
    def flags(self) -> list[str]:
        """What a tool must be told, since it runs no code that a run from elsewhere names."""
        named = {"--env-id": (self.spec.env_id, self.spec.env_kwargs), "--network": (self.network or "", None)}
        unknown = {
            flag: name
            for flag, (name, kwargs) in named.items()
            if is_user_code(name) and not trust.is_remembered(name, kwargs)
        }
        return [word for pair in unknown.items() for word in pair]


def is_run(folder: Path) -> bool:
    """Another program may write an args.yaml too."""
    return (folder / ARGS_FILE).exists() and any((folder / name).exists() for name in (STATE_FILE, PREVIOUS_STATE_FILE))


def read_run(folder: Path) -> RunFacts:
    state, _ = load_state(folder, lambda _: None)
    curves = stored_curves(state["parts"].get("jury", {}))
    return RunFacts(GameSpec.from_dict(state["game"]), state["timesteps"], state["args"]["network"], curves)


def read_scalars(run: Path) -> dict[str, dict[int, float]]:
    """Each tag's values by step, as TensorBoard shows them."""
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    found: dict[str, dict[int, float]] = {}
    for path in sorted(run.glob("events.out.*")):
        for event in LegacyEventFileLoader(str(path)).Load():
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    found.setdefault(value.tag, {})[event.step] = value.simple_value
    return found


def read_table(path: Path) -> list[dict[str, str]]:
    text, *numbers = COLUMNS.get(path.name, "").split() or [""]
    try:
        rows = read_csv(path)
        for row in rows if text else ():
            _ = row[text], [float(row[name] or "nan") for name in numbers]
    except (OSError, ValueError, KeyError, csv.Error):
        raise DamagedFile(f"{path} is damaged, or is not an Arena self-play file.") from None
    return rows


def doubts_about(folder: Path, question: str, rows: list[dict[str, str]]) -> list[str]:
    """Why the result in this folder is not complete and current, a sentence for each cause."""
    conditions = read_conditions(folder).get(question, {})
    sentences = [] if conditions.get("finished", True) else ["It was stopped or cut short, so it is incomplete."]
    judged = {Path(run): steps for run, steps in conditions.get("runs", {}).items()}
    for row in () if "runs" in conditions else rows:  # of an earlier release
        source = folder / row["run"] if "run" in row else Path(row.get("source") or folder)
        if steps := row.get("run_timesteps") or row.get("timesteps"):
            run = (run_of(source) or source).absolute()
            judged[run] = max(judged.get(run, 0), int(steps))
    if judged and is_run(folder.parent) and folder.name.startswith("evaluation"):  # its own, which may have moved
        judged = {folder.parent: max(judged.values())}
    for run, then in judged.items():
        try:
            now = read_run(folder / run if question == "sweep" and not run.is_absolute() else run).timesteps
        except UserError:
            sentences.append(f"{run} cannot be found, so whether it has trained on is not known.")
            continue
        if now != then:
            sentences.append(f"{run.name} was judged at {then:,} timesteps, and now has {now:,}.")
    return sentences


def rules_in_words(folder: Path, question: str) -> str:
    rules = read_conditions(folder).get(question, {}).get("rules")
    if not isinstance(rules, dict):
        return ""
    kwargs, source = rules["env_kwargs"], rules["fingerprint"]
    return f"Played on {rules['game']}" + f" with {kwargs}" * bool(kwargs) + f", source {source}" * bool(source) + "."


def python_command(*words: Any) -> str:
    """With the interpreter that has this package, by its short name if the shell would find it."""
    return command_line(["python" if shutil.which("python") == sys.executable else sys.executable, *words])


def run_of(source: Path) -> Path | None:
    """The run that a player is, or is a snapshot of."""
    return next((path for path in (source, *source.parents[:4]) if is_run(path)), None)
