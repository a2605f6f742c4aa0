"""The best member's snapshots against each other, as a heat map that grows with the run."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from arena.common.statistics import FEWEST_GAMES, Estimate
from arena.games import Host
from arena.judge.ladder import Frozen, Ladder
from arena.judge.ranking import clear_wins, cycles
from arena.judge.variety import UNLIKE, Positions, can_compare, difference
from arena.play.loading import keep_player
from arena.play.records import Record
from arena.play.table import Asking, Matches
from arena.run import Run
from arena_utils import POOL_FOLDER, SnapshotId

SHARE = 0.007  # of the run's timesteps
MOST_ENTRIES, MOST_DRAWN = 12, 6
FEWEST_ROUNDS, ENOUGH_ROUNDS = FEWEST_GAMES // 2, 50  # for each pair, of two games each


@dataclass
class Entry:
    """It holds its own weights, so that judging never changes which snapshots training may draw."""

    id: SnapshotId
    player: Frozen

    @property
    def timesteps(self) -> int:
        return self.player.snapshots[0]["timesteps"]


class History:
    def __init__(self, run: Run, host: Host, ladder: Ladder) -> None:
        self.run, self.host, self.ladder, self.measure = run, host, ladder, ladder.measure
        self.entries: list[Entry] = []  # oldest first
        self._progress = 0.0  # of the run, at the newest entry

    def extend(self, last: bool = False) -> Asking[dict[str, Any]]:
        """Add the newest snapshot at each tenth of the run, and sooner while the run's length keeps doubling or if it
        plays like none before it. Returns the figures to log."""
        run, measure = self.run, self.measure
        self.entries = earlier = self.entries or list(filter(None, [self.entry(0)]))
        entry = self.entry(-1)
        if run.spec.num_seats == 1 or not (earlier and entry and entry.timesteps > earlier[-1].timesteps):
            return {}
        cost = 2 * run.spec.typical_length * len(earlier)  # of a round
        budget = SHARE * run.timesteps * (2 if last else 1) - self.ladder.table.effort["history"]
        rounds = FEWEST_ROUNDS if measure.exact else min(int(budget / cost), 4 * ENOUGH_ROUNDS)  # exact ones are free
        doubled = rounds >= ENOUGH_ROUNDS and run.timesteps >= 2 * earlier[-1].timesteps
        is_due = last or doubled or run.progress >= self._progress + 0.1
        players = {one.player.name: one.player for one in earlier}
        if rounds < FEWEST_ROUNDS or entry.player.name in players or not (is_due or self._is_novel(entry)):
            return {}
        self._progress, pairs = run.progress, [(entry.player.name, name) for name in players]
        keep_player(self.path_of(entry))
        players[entry.player.name] = entry.player
        records = yield Matches("history", pairs, players, rounds, run.args.seed, 4 * rounds * cost)
        if not all(record.games for record in records):  # the run is stopping
            return {}
        self.entries = [*earlier, entry]
        if len(self.entries) > MOST_ENTRIES:  # the one whose loss leaves the smallest gap goes
            steps = np.array([one.timesteps for one in self.entries])
            del self.entries[1 + (steps[2:] - steps[:-2]).argmin()]
        if not run.spec.competitive:
            return {}
        results, sides = list(map(measure.estimate, records)), [measure.side(one, MOST_ENTRIES) for one in records]
        return {
            f"history/mean_{measure.unit}": Estimate(*np.mean(results, 0)),  # the same deals, so as wide
            f"history/worst_{measure.unit}": min(results),
            "at_a_glance/4_past_snapshots_that_clearly_beat_it": sides.count(-1),
        }

    def warnings(self) -> list[str]:
        """If it goes round in circles."""
        entries = self.entries
        if len(entries) < 3 or not self.run.spec.competitive:
            return []
        if not (circles := cycles(clear_wins(self.measure, self.records(entries), len(entries), MOST_ENTRIES))):
            return []
        circle = " beats ".join(str(self.path_of(entries[index])) for index in (*circles[-1], circles[-1][0]))
        return [f"Warning: its history cycles: {circle}."]

    def draw(self) -> None:
        """As many entries as can be read on a card, and in the Text tab, the file of each."""
        from arena.judge import plots

        if not (board := self.run.board) or len(self.entries) < 2:
            return
        spread = np.unique(np.linspace(0, len(self.entries) - 1, MOST_DRAWN).round()).astype(int)
        shown = [self.entries[index] for index in spread]
        labels = [plots.in_short(entry.timesteps) for entry in shown]
        grid = self.measure.grid(self.records(shown), len(shown))
        figure = plots.heat_map(labels, grid, self.measure.in_returns, axis="snapshot, by timesteps", card=True)
        board.figure("at_a_glance/5_snapshots_against_each_other", figure, self.run.timesteps)
        rows = [(label, self.path_of(entry)) for label, entry in zip(labels, shown, strict=True)]
        board.table("snapshots_in_the_heat_map", ["timesteps", "file"], rows, self.run.timesteps)

    def state_dict(self) -> dict[str, Any]:
        entries = [(entry.id, entry.player) for entry in self.entries]
        return {"entries": [{"id": list(at), "name": one.name, "snapshots": one.snapshots} for at, one in entries]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        frozen = self.ladder.frozen
        self.entries = [
            Entry(SnapshotId(*one["id"]), frozen(one["snapshots"], one["name"])) for one in state["entries"]
        ]

    def records(self, entries: list[Entry]) -> dict[tuple[int, int], Record]:
        names = [entry.player.name for entry in entries]
        records = {}
        for i, j in itertools.permutations(range(len(names)), 2):
            first, second = (max(i, j), min(i, j)) if self.measure.together else (i, j)  # partners share one return
            records[i, j] = self.ladder.table.record("history", names[first], names[second])
        return records

    def entry(self, place: int) -> Entry | None:
        """The best member's first or newest snapshot, unless its file is damaged."""
        histories = [self.run.pool.history(*member) for member in self.run.best]
        ids = [history[place] for history in histories if history]
        snapshots: list[Any] = [self.run.pool.get(snapshot_id) for snapshot_id in ids]
        return Entry(ids[0], self.ladder.frozen(snapshots)) if all([*histories, *snapshots]) else None

    def path_of(self, entry: Entry) -> Path:
        return self.run.path / POOL_FOLDER / entry.id.path

    def _is_novel(self, entry: Entry) -> bool:
        """Whether it plays unlike every entry. Even steps in time can miss a phase of a cycle."""
        if self.run.spec.suits_openings or not can_compare(self.run.spec):
            return False
        positions = Positions(self.host)
        own = positions.style_of(entry.player())
        return all(difference(own, positions.style_of(other.player())) >= UNLIKE for other in self.entries)
