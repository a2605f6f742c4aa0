"""Reading what training, evaluate and sweep left in a folder, and the commands that add to it."""

import shutil
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from arena.common import trust
from arena.common.config import command_line, to_flags
from arena.common.statistics import Estimate
from arena.common.user_code import is_user_code
from arena.errors import UserError
from arena.games import GameSpec
from arena.judge.tables import read_csv
from arena.tools._files import Conditions, read_conditions
from arena.train.evaluator import stored_curves
from arena_utils import ARGS_FILE, PREVIOUS_STATE_FILE, STATE_FILE, load_state

SWEEP_MARK = ".arena-sweep"  # in a sweep's folder from its start; it holds the path of the experiment file
# The flag that sets each of a result's conditions, and the one that asks each question.
FLAGS = {name: name for name in "games nash seed simulations think_seconds sample background threshold".split()}
FLAGS |= {"cap": "mcts_cap", "focal": "focal_seats", "seconds": "exploiter_seconds"}
QUESTION_FLAGS = {"mcts_strength": ["--mcts-strength"], "exploitability": ["--exploitability"], "attack": ["--attack"]}
A_DAY = 86_400  # seconds
Row = dict[str, Any]  # of a table, as made or as read


@dataclass
class RunFacts:
    spec: GameSpec
    timesteps: int
    network: str | None
    curves: dict[str, dict[int, Estimate]]  # of its outside measures

    @property
    def flags(self) -> dict[str, str]:
        """What a tool must be told, since it runs no code that a run from elsewhere names."""
        named = {"env_id": (self.spec.env_id, self.spec.env_kwargs), "network": (self.network or "", None)}
        return {flag: name for flag, (name, kwargs) in named.items() if is_untrusted(name, kwargs)}


def is_untrusted(name: str, kwargs: dict[str, Any] | None) -> bool:
    return is_user_code(name) and not trust.is_remembered(name, kwargs)


def is_run(folder: Path) -> bool:
    """Another program may write an args.yaml too."""
    return (folder / ARGS_FILE).exists() and any((folder / name).exists() for name in (STATE_FILE, PREVIOUS_STATE_FILE))


def read_run(folder: Path) -> RunFacts:
    state, _ = load_state(folder, lambda _: None)
    curves = stored_curves(state["parts"].get("judge.curves", {}))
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


def grouped(rows: Iterable[Row], column: str) -> dict[Any, list[Row]]:
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.get(column), []).append(row)
    return groups


def python_command(*words: Any) -> str:
    """With the interpreter that has this package, by its short name if the shell would find it."""
    return command_line(["python" if shutil.which("python") == sys.executable else sys.executable, *words])


def sweep_command(folder: Path) -> list[Any]:
    """What runs whatever a sweep still lacks, and then reports on it."""
    file = (folder / SWEEP_MARK).read_text(encoding="utf-8") if (folder / SWEEP_MARK).exists() else "EXPERIMENT.yaml"
    return ["sweep", file, "--run-dir", folder]


@dataclass
class Result:
    """The answer to one question, with the conditions that were stored beside it."""

    folder: Path
    question: str
    conditions: Conditions

    @property
    def run(self) -> Path | None:
        """The run whose own evaluation it is. That may have moved since it was judged."""
        is_own = self.folder.name.startswith("evaluation") and len(self.conditions["asked"]) == 1
        return self.folder.parent if is_own and is_run(self.folder.parent) else None

    def table(self, name: str) -> list[Row]:
        return read_csv(self.folder / name) if name in self.conditions["files"] else []

    def doubts(self) -> list[str]:
        """Why it is not complete and current, a sentence for each cause."""
        sentences = [] if self.conditions["finished"] else ["It was stopped or cut short, so it is incomplete."]
        for name, then in self.conditions["runs"].items():
            run = self.run or self.folder / name  # an evaluation names its runs in full, and a sweep from its folder
            try:
                if (now := read_run(run).timesteps) != then:
                    sentences.append(f"{run.name} was judged at {then:,} timesteps, and now has {now:,}.")
            except UserError:
                sentences.append(f"{run} cannot be found, so whether it has trained on is not known.")
        return sentences

    def command(self) -> list[Any]:
        """What asks the question again, and answers it in full."""
        known = self.conditions
        flags = {flag: known[name] for name, flag in FLAGS.items() if known.get(name) is not None}
        if self.question == "sweep":
            return [*sweep_command(self.folder), *to_flags(flags), *["--report"] * known["finished"]]
        flags |= known["traits"] | {"env_id": known["rules"]["game"], "env_kwargs": known["rules"]["env_kwargs"]}
        if not known["finished"]:
            flags["max_seconds"] = A_DAY
        if self.run:
            flags |= read_run(self.run).flags
        players = [self.run] if self.run else known["asked"]
        return ["evaluate", *players, *QUESTION_FLAGS.get(self.question, []), *to_flags(flags), "--out", self.folder]


def results_in(folder: Path) -> dict[str, Result]:
    """By question. A run's usual evaluation counts as the run's."""
    places = [folder / "evaluation", folder] if is_run(folder) else [folder]
    found = [Result(place, *answer) for place in places for answer in read_conditions(place).items()]
    return {result.question: result for result in found if "rules" in result.conditions}  # not of an early release
