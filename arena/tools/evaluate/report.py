"""The answers of one evaluation, gathered question by question and stored with their conditions."""

import hashlib
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from arena import stops
from arena.games import GameSpec
from arena.judge import plots
from arena.judge.tables import aligned, as_csv
from arena.judge.tournament import Entry
from arena.play.players import way_of
from arena.run.logger import add_figure
from arena.tools._files import ResultFolder, rules_of


def usual_folder(run: Path, trained_on: GameSpec, spec: GameSpec) -> Path:
    """Results under other rules than the run's own are kept apart."""
    if not trained_on.other_rules(spec):
        return run / "evaluation"
    return run / f"evaluation-{hashlib.sha256(ascii(rules_of(spec)).encode()).hexdigest()[:6]}"


class Report:
    """`settings` are those that shape every answer, and `asked` are the players as they were named."""

    def __init__(
        self, results: ResultFolder, spec: GameSpec, entries: list[Entry], asked: list[str], settings: dict[str, Any]
    ) -> None:
        self.results, self.finished = results, True
        self._acting = {one.name: way_of(one.player) for one in entries if one.agents}
        if settings["simulations"] or settings["think_seconds"]:
            self._acting = dict.fromkeys(self._acting, "search")
        self._trained_to = {entry.name: entry.run_timesteps for entry in entries}
        self._conditions = {
            "rules": rules_of(spec),
            "asked": asked,
            "players": {entry.name: entry.place for entry in entries},
            "runs": {str(entry.run): entry.run_timesteps for entry in entries if entry.run},
            **settings,
        }
        self._files: dict[str, bytes] = {}
        self._pictures: dict[str, Any] = {}
        words = {"argmax": "take their likeliest move (argmax)", "sample": "sample their moves", "search": "search"}
        words |= {f"nash {way}": f"draw a snapshot for each game, and {doing}" for way, doing in words.items()}
        for way, count in Counter(self._acting.values()).items():
            print(f"{'The' if count == len(self._acting) else count} trained players {words[way]}.")

    @contextmanager
    def question(self, name: str, **settings: Any) -> Iterator[None]:
        """Nothing is written unless the block ends well. It clears `finished` if it played fewer games than asked."""
        self._files, self._pictures, self.finished = {}, {}, True
        yield
        if not (finished := self.finished and not stops.requests.number):
            print("This result is incomplete: it was stopped, or cut short to fit --max-seconds.")
        self.results.put(
            name, self._conditions | settings | {"finished": finished}, self._files | self._event_file(name)
        )

    def table(
        self, name: str, rows: list[dict[str, Any]], shown: dict[str, str] | None = None, columns: tuple[str, ...] = ()
    ) -> None:
        """Add a CSV file, and print the columns that `shown` gives a format for."""
        about: dict[str, dict[str, Any]] = {"actions": self._acting, "run_timesteps": self._trained_to}
        noted = [
            row | {key: known.get(row["player"]) for key, known in about.items() if "player" in row} for row in rows
        ]
        self._files[f"{name}.csv"] = as_csv(noted, columns)
        if shown:
            cells = [["-" if row.get(k) is None else form.format(**row) for k, form in shown.items()] for row in rows]
            print("\n" + aligned([key.replace("_", " ") for key in shown], cells))

    def figure(self, name: str, figure: Any) -> None:
        self._files[f"{name}.png"], self._pictures[name] = plots.as_png(figure), figure

    def _event_file(self, question: str) -> dict[str, bytes]:
        from torch.utils.tensorboard import SummaryWriter

        with tempfile.TemporaryDirectory() as folder:
            with SummaryWriter(folder, filename_suffix=f".{question}") as writer:
                for name, figure in self._pictures.items():
                    add_figure(writer, f"evaluation/{name}", figure, 0)
            return {path.name: path.read_bytes() for path in Path(folder).iterdir() if self._pictures}


def with_interval(name: str, form: str) -> str:
    """A format for `Report.table`."""
    return f"{{{name}:{form}}} ({{{name}_low:{form}}} to {{{name}_high:{form}}})"
