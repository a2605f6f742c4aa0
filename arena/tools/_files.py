"""Writing results, so that neither an earlier result nor a user's own file is ever replaced."""

import itertools
import json
from pathlib import Path
from typing import Any

from arena.errors import RunError, UserError
from arena.games import GameSpec
from arena.judge.tables import read_csv
from arena_utils import FORMAT, DamagedFile, write_whole

CONDITIONS, EARLIER = "conditions.json", "earlier"
Conditions = dict[str, Any]  # `rules`, `asked`, `runs`, `finished`, `files`, and whatever else shaped a result
# For each question, its tables with a column that only ours has, and its pictures.
FILES = {
    "round_robin": {
        "ratings.csv": "nash_weight", "win_rates.csv": "distinct_games", "findings.csv": "finding",
        "returns.csv": "role", "cross_play.csv": "opponent", "win_rates.png": "", "cross_play.png": "", "elo.png": "",
        "return.png": "", "worst_return.png": "", "exploitability.png": "",
    },
    "mcts_strength": {"mcts_strength.csv": "largest_tried", "mcts_budgets.csv": "threshold", "mcts_strength.png": ""},
    "exploitability": {"exploitability.csv": "method"},
    "attack": {"attack.csv": "response_gain"},
    "background": {"background.csv": "focal_low"},
    "report": {
        "seats.csv": "variant", "lengths.csv": "variant", "choices.csv": "variant", "stats.csv": "variant",
        "seats.png": "", "lengths.png": "", "choices.png": "", "stats.png": "",
    },
    "sweep": {
        "results.csv": "opponent", "summary.csv": "best_low", "curves.csv": "measure", "summary.png": "",
        "curves.png": "",
    },
}  # fmt: skip


def require_ours(path: Path, mark: bytes, cure: str) -> None:
    """For a file that the user did not name. Ours have `mark` in them."""
    if path.exists() and not (path.is_file() and mark in path.read_bytes()):
        raise UserError(f"{path} would be overwritten, and it is not marked as one of ours. {cure}")


def rules_of(spec: GameSpec) -> dict[str, Any]:
    return {"game": spec.env_id, "env_kwargs": spec.env_kwargs, "fingerprint": spec.fingerprint}


def read_conditions(folder: Path) -> dict[str, Conditions]:
    """By question. Results of earlier releases have none."""
    if not (path := folder / CONDITIONS).exists():
        return {}
    try:
        document = json.loads(path.read_bytes())
        if document["format"] == FORMAT and all(one["files"] for one in document["results"].values()):
            return document["results"]
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        pass
    raise DamagedFile(f"{path} is damaged, or is not an Arena self-play file. Move it, or choose another folder.")


class ResultFolder:
    """A folder with one result for each question. A result of other conditions moves to `earlier/N`."""

    def __init__(self, folder: Path, questions: list[str], flag: str) -> None:
        self.path = folder
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"Cannot make {folder}: {error.strerror}. Give a writable folder with {flag}.") from None
        ours = {name for result in self._results().values() for name in result["files"]}
        for name in (name for question in questions for name in FILES[question]):
            if name not in ours and (folder / name).exists():
                raise UserError(f"{folder / name} is not ours, and would be overwritten. Give another {flag}.")

    def put(self, question: str, conditions: Conditions, files: dict[str, bytes]) -> None:
        results, conditions = self._results(), json.loads(json.dumps(conditions, default=str))
        replaced = results.pop(question, None)
        outdated = {
            name: results.pop(name)
            for name in list(results)
            if any(results[name].get(key, conditions[key]) != conditions[key] for key in ("rules", "asked"))
            or "rules" not in results[name]
        }
        if replaced and replaced | {"files": None} != conditions | {"files": None}:
            outdated[question] = replaced
        elif replaced:
            for name in set(replaced["files"]) - files.keys():
                (self.path / Path(name).name).unlink(missing_ok=True)
        if outdated:
            self._move_away(outdated)
        # Listed first, so that files which a crash leaves behind are known as ours.
        _write_conditions(self.path, results | {question: conditions | {"files": list(files), "finished": False}})
        for name, data in files.items():
            write_whole(self.path / name, data)
        _write_conditions(self.path, results | {question: conditions | {"files": list(files)}})

    def _move_away(self, results: dict[str, Conditions]) -> None:
        place = next(path for n in itertools.count(1) if not (path := self.path / EARLIER / str(n)).exists())
        _write_conditions(place, results)
        try:
            for name in (Path(name).name for result in results.values() for name in result["files"]):
                if (self.path / name).exists():
                    (self.path / name).rename(place / name)
        except OSError as error:
            raise RunError(f"Cannot move {error.filename}: {error.strerror}. Close what has it open.") from None
        print(f"Earlier results, of other conditions, were moved to {place}")

    def _results(self) -> dict[str, Conditions]:
        """An earlier release's are known by their tables' columns."""
        results = read_conditions(self.path)
        for question in FILES.keys() - results.keys():
            present = {name: column for name, column in FILES[question].items() if (self.path / name).exists()}
            tables = [_has_column(self.path / name, column) for name, column in present.items() if column]
            if tables and all(tables):
                results[question] = {"files": list(present)}
        return results


def _has_column(path: Path, column: str) -> bool:
    try:
        rows = read_csv(path)
    except (OSError, ValueError):
        return False
    return column in rows[0] if rows else path.stat().st_size < 40  # a header alone


def _write_conditions(folder: Path, results: dict[str, Conditions]) -> None:
    write_whole(folder / CONDITIONS, json.dumps({"format": FORMAT, "results": results}, indent=1).encode())
