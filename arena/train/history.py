"""The best member's snapshots against each other, as a heat map that grows with the run."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from arena import stops
from arena.games import Host
from arena.judge.ladder import Ladder
from arena.judge.measure import Measure
from arena.judge.records import meet
from arena.judge.statistics import FEWEST_GAMES, Estimate
from arena.judge.tournament import cycles
from arena.judge.variety import UNLIKE, Positions, can_compare, difference
from arena.nn.building import agents_from
from arena.play.loading import keep_player
from arena.play.players import Player, player_of
from arena.run import Run
from arena_utils import POOL_FOLDER, SnapshotId

SHARE = 0.007  # of the run's timesteps
MOST_ENTRIES, MOST_DRAWN = 12, 7
FEWEST_ROUNDS, ENOUGH_ROUNDS = FEWEST_GAMES // 2, 50  # for each pair, of two games each


class History:
    """An entry holds its own weights, so that judging never changes which snapshots training may draw."""

    def __init__(self, run: Run, host: Host) -> None:
        self.run, self.host = run, host
        self.entries: list[dict[str, Any]] = []  # oldest first, each with its `results` against the earlier ones
        self.effort = 0
        self._progress = self._compared_at = 0.0
        self._positions: Positions | None = None
        self._styles: dict[str, np.ndarray] = {}  # by name, of the entries and of the newest snapshot

    def update(self, ladder: Ladder, last: bool = False) -> None:
        """Add the newest snapshot at each tenth of the run, and sooner while the run's length keeps doubling or if it
        plays like none before it."""
        run = self.run
        if not run.board or stops.wanted() or run.spec.num_seats == 1:
            return
        self.entries = self.entries or self._entry(0)
        budget = SHARE * run.timesteps * (2 if last else 1) - self.effort
        rounds = min(int(budget / (2 * run.spec.typical_length * max(len(self.entries), 1))), 4 * ENOUGH_ROUNDS)
        if ladder.measure.exact:  # and so are its matches, which cost nothing
            rounds = FEWEST_ROUNDS
        if self.entries and rounds >= FEWEST_ROUNDS:
            doubled = rounds >= ENOUGH_ROUNDS and run.timesteps >= 2 * self.entries[-1]["timesteps"]
            due = last or doubled or run.progress >= self._progress + 0.1 or self._is_novel()
            for entry in self._entry(-1) if due else ():
                if entry["timesteps"] > self.entries[-1]["timesteps"]:
                    self._add(entry, rounds, ladder)
        if last and ladder.measure.exact and ladder.decisions:
            for entry in self.entries:
                entry["exploitability"] = ladder.decisions.exploitability(self._player(entry))

    def warnings(self, measure: Measure) -> list[str]:
        """What the history says against the newest snapshot, and whether it goes round in circles."""
        spec, lines = self.run.spec, []
        if len(self.entries) < 2 or not spec.competitive or not self._ends_with_the_newest():
            return []
        newest, names = self.entries[-1], [entry["name"] for entry in self.entries]
        if "exploitability" in newest:
            best = measure.best_first(self.entries, lambda entry: entry["exploitability"])[0]
            if measure.clearly_better(best["exploitability"], newest["exploitability"]):
                figures = f"its exploitability is {best['exploitability']:.4f}, against {newest['exploitability']:.4f}"
                path = self._path_of(best["name"])
                lines.append(f"Warning: an earlier snapshot, {path}, is clearly better than the last: {figures}.")
        elif beaten_by := [name for name, verdict in newest.get("verdicts", {}).items() if verdict < 0]:
            name = min(beaten_by, key=newest["results"].get)
            result = f"{'earns' if measure.in_returns else 'scores'} {_result(newest, name):.2g}"
            path = self._path_of(name)
            lines.append(f"Warning: an earlier snapshot, {path}, clearly beats the last, which {result} against it.")
        verdicts = np.array([[entry.get("verdicts", {}).get(name, 0) for name in names] for entry in self.entries])
        if circles := cycles(verdicts - verdicts.T > 0):
            circle = " beats ".join(str(self._path_of(names[index])) for index in (*circles[-1], circles[-1][0]))
            lines.append(f"Warning: its history cycles: {circle}.")
        return lines

    def state_dict(self) -> dict[str, Any]:
        return {"entries": self.entries, "effort": self.effort}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.entries, self.effort = state["entries"], state["effort"]

    def _entry(self, place: int) -> list[dict[str, Any]]:
        """The best member's first or newest snapshot; nothing if its file is damaged."""
        histories = [self.run.pool.history(*member) for member in self.run.best]
        ids = [history[place] for history in histories if history]
        snapshots: list[Any] = [self.run.pool.get(snapshot_id) for snapshot_id in ids]
        if not all([*histories, *snapshots]):
            return []
        name = f"p{ids[0].policy}/m{ids[0].member}/iteration_{ids[0].iteration}"
        return [{"name": name, "timesteps": snapshots[0]["timesteps"], "snapshots": snapshots, "results": {}}]

    def _ends_with_the_newest(self) -> bool:
        return [entry["name"] for entry in self._entry(-1)] == [self.entries[-1]["name"]]

    def _path_of(self, name: str) -> Path:
        """What to type for an entry, whose name is short for its place in the pool."""
        policy, member, iteration = map(int, re.findall(r"\d+", name))
        return self.run.path / POOL_FOLDER / SnapshotId(policy, member, iteration).path

    def _player(self, entry: dict[str, Any]) -> Player:
        return player_of(agents_from(entry["snapshots"], self.run.args.network, self.run.args.device))

    def _is_novel(self) -> bool:
        """Whether the newest snapshot plays unlike every entry. Even steps in time can miss a phase of a cycle."""
        if self.run.spec.suits_openings or not can_compare(self.run.spec):
            return False
        if self.run.progress < self._compared_at + 0.01:
            return False
        self._compared_at, newest = self.run.progress, self._entry(-1)
        if not newest or newest[0]["name"] in self._styles:
            return False
        self._positions, known = self._positions or Positions(self.host), self._styles
        self._styles = {
            one["name"]: known[one["name"]] if one["name"] in known else self._positions.style_of(self._player(one))
            for one in (*self.entries, *newest)
        }
        own = self._styles[newest[0]["name"]]
        return all(difference(own, self._styles[entry["name"]]) >= UNLIKE for entry in self.entries)

    def _add(self, entry: dict[str, Any], rounds: int, ladder: Ladder) -> None:
        run, spec, earlier, measure = self.run, self.run.spec, self.entries, Measure.of(self.run.spec)
        players = [self._player(entrant) for entrant in (*earlier, entry)]
        pairs = [(len(earlier), index) for index in range(len(earlier))]
        limit = 8 * rounds * len(pairs) * spec.typical_length
        records, effort = meet(self.host, players, pairs, rounds, run.args.seed, ladder.decisions, max_effort=limit)
        self.effort, self._progress = self.effort + effort, run.progress
        if not all(record.games for record in records):  # the run is stopping
            return
        names, results = [old["name"] for old in earlier], list(map(measure.estimate, records))
        entry["results"] = {name: result.value for name, result in zip(names, results, strict=True)}
        entry["bounds"] = {name: result[1:] for name, result in zip(names, results, strict=True)}
        if spec.competitive:
            verdicts = [measure.verdict(record, MOST_ENTRIES) for record in records]
            entry["verdicts"] = dict(zip(names, verdicts, strict=True))
            run.log(f"history/mean_{measure.unit}", Estimate(*np.mean(results, 0)))  # the same deals, so as wide
            run.log(f"history/worst_{measure.unit}", min(results))
            run.log("at_a_glance/4_past_snapshots_that_clearly_beat_it", verdicts.count(-1))
        self.entries = [*earlier, entry]
        keep_player(self._path_of(entry["name"]))
        if len(self.entries) > MOST_ENTRIES:  # the one whose loss leaves the smallest gap goes
            steps = np.array([one["timesteps"] for one in self.entries])
            del self.entries[1 + (steps[2:] - steps[:-2]).argmin()]

    def draw(self) -> None:
        """As many entries as can be read on a card, and in the Text tab, the file of each."""
        from arena.judge import plots

        run, measure = self.run, Measure.of(self.run.spec)
        if not run.board or len(self.entries) < 2:
            return
        spread = np.unique(np.linspace(0, len(self.entries) - 1, MOST_DRAWN).round()).astype(int)
        shown = [self.entries[index] for index in spread]
        later = np.array([[_result(entry, other["name"]) for other in shown] for entry in shown])  # [row, column, 3]
        mirrored = later.transpose(1, 0, 2)
        table = np.where(
            np.isnan(later), measure.opposite(mirrored[..., [0, 2, 1]]) if run.spec.competitive else mirrored, later
        )
        labels = [plots.in_short(entry["timesteps"]) for entry in shown]
        figure = plots.heat_map(labels, table, measure.in_returns, axis="snapshot, by timesteps")
        run.board.figure("at_a_glance/5_snapshots_against_each_other", figure, run.timesteps)
        rows = [(label, self._path_of(entry["name"])) for label, entry in zip(labels, shown, strict=True)]
        run.board.table("snapshots_in_the_heat_map", ["timesteps", "file"], rows, run.timesteps)


def _result(entry: dict[str, Any], against: str) -> Estimate:
    """NaN where they have not met. Entries of earlier releases have no bounds."""
    return Estimate(entry["results"].get(against, np.nan), *entry.get("bounds", {}).get(against, (np.nan, np.nan)))
