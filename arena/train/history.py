"""The best member's snapshots against each other, as a heat map that grows with the run, beside the ratings."""

import time
from typing import Any

import numpy as np

from arena import stops
from arena.games import Host
from arena.judge.ladder import Ladder
from arena.judge.measure import Measure
from arena.judge.records import records_of
from arena.judge.tournament import cycles
from arena.judge.variety import UNLIKE, Positions, can_compare, difference
from arena.nn.building import agents_from
from arena.play import duels
from arena.play.players import Player, player_of
from arena.run import Run

SHARE = 0.007  # of the run's timesteps
MOST_ENTRIES = 12
FEWEST_ROUNDS, ENOUGH_ROUNDS = 4, 50  # for each pair, of two games each
FIRST_DRAWING = 60  # seconds into a run: a drawing takes one or two


class History:
    """An entry holds its own weights, so that thinning the pool and judging it never affect each other."""

    def __init__(self, run: Run, host: Host) -> None:
        self.run, self.host = run, host
        self.entries: list[dict[str, Any]] = []  # oldest first, each with its `results` against the earlier ones
        self.effort = 0
        self._progress = self._compared_at = 0.0
        self._drawn, self._draw_after = True, time.monotonic() + FIRST_DRAWING
        self._positions: Positions | None = None
        self._styles: dict[str, np.ndarray] = {}  # by name, of the entries and of the newest snapshot

    def update(self, ladder: Ladder, last: bool = False) -> None:
        """Add the newest snapshot at each tenth of the run, and sooner while the run's length keeps doubling or if it
        plays like none before it."""
        run = self.run
        if not run.board or stops.wanted() or run.spec.num_seats == 1:
            return
        self.entries = self.entries or self._entry(0)
        budget = SHARE * run.timesteps - self.effort
        rounds = min(int(budget / (2 * run.spec.typical_length * max(len(self.entries), 1))), 4 * ENOUGH_ROUNDS)
        if self.entries and (rounds >= FEWEST_ROUNDS or (last and len(self.entries) > 1)):
            doubled = rounds >= ENOUGH_ROUNDS and run.timesteps >= 2 * self.entries[-1]["timesteps"]
            due = last or doubled or run.progress >= self._progress + 0.1 or self._is_novel()
            for entry in self._entry(-1) if due else ():
                if entry["timesteps"] > self.entries[-1]["timesteps"]:
                    self._add(entry, max(rounds, FEWEST_ROUNDS))
        if last and ladder.measure.exact and ladder.decisions:
            for entry in self.entries:
                entry["exploitability"] = ladder.decisions.exploitability(self._player(entry))
        is_due = last or (not self._drawn and time.monotonic() > self._draw_after)
        if is_due and len(self.entries) > 1 and not run.signal:
            self._draw()

    def warnings(self, measure: Measure) -> list[str]:
        """What the history says against the newest snapshot, and whether it goes round in circles."""
        spec, lines = self.run.spec, []
        if len(self.entries) < 2 or not spec.competitive:
            return []
        newest, names = self.entries[-1], [entry["name"] for entry in self.entries]
        if "exploitability" in newest:
            best = measure.best_first(self.entries, lambda entry: entry["exploitability"])[0]
            if measure.clearly_better(best["exploitability"], newest["exploitability"]):
                figures = f"its exploitability is {best['exploitability']:.4f}, against {newest['exploitability']:.4f}"
                lines.append(
                    f"Warning: an earlier snapshot, {best['name']}, is clearly better than the last: {figures}."
                )
        elif beaten_by := [name for name, verdict in newest.get("verdicts", {}).items() if verdict < 0]:
            name = min(beaten_by, key=newest["results"].get)
            result = f"{'earns' if measure.in_returns else 'scores'} {newest['results'][name]:.2g}"
            lines.append(f"Warning: an earlier snapshot, {name}, clearly beats the last, which {result} against it.")
        verdicts = np.array([[entry.get("verdicts", {}).get(name, 0) for name in names] for entry in self.entries])
        if circles := cycles(verdicts - verdicts.T > 0):
            circle = " beats ".join(names[index] for index in (*circles[-1], circles[-1][0]))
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

    def _add(self, entry: dict[str, Any], rounds: int) -> None:
        run, spec, earlier = self.run, self.run.spec, self.entries
        players = [self._player(entrant) for entrant in (*earlier, entry)]
        pairs = [(len(earlier), index) for index in range(len(earlier))]
        limit = 8 * rounds * len(pairs) * spec.typical_length
        scores, played = duels(self.host, players, pairs, range(rounds), run.args.seed, max_effort=limit)
        self.effort, self._progress = self.effort + played.effort, run.progress
        if np.isnan(scores).any():  # the games that did finish are the short ones
            return
        names, results = [old["name"] for old in earlier], played.returns.mean(1).reshape(scores.shape).mean((0, 2))
        if spec.competitive:
            records, measure = records_of(spec, scores, played), Measure.of(spec)
            results = np.array(list(map(measure.result, records)))
            verdicts = [measure.verdict(record, MOST_ENTRIES) for record in records]
            entry["verdicts"] = dict(zip(names, verdicts, strict=True))
            figures = {f"history/mean_{measure.unit}": results.mean(), f"history/worst_{measure.unit}": results.min()}
            figures["at_a_glance/4_past_snapshots_that_clearly_beat_it"] = verdicts.count(-1)
            for tag, figure in figures.items():
                run.log(tag, figure)
        entry["games"], entry["results"] = 2 * rounds, dict(zip(names, results.tolist(), strict=True))
        self.entries, self._drawn = [*earlier, entry], False
        if len(self.entries) > MOST_ENTRIES:  # the one whose loss leaves the smallest gap goes
            steps = np.array([one["timesteps"] for one in self.entries])
            del self.entries[1 + (steps[2:] - steps[:-2]).argmin()]

    def _draw(self) -> None:
        from arena.judge import plots

        run, began, names = self.run, time.monotonic(), [entry["name"] for entry in self.entries]
        later = np.array([[entry["results"].get(name, np.nan) for name in names] for entry in self.entries])
        measure = Measure.of(run.spec)
        table = np.where(np.isnan(later), measure.opposite(later.T) if run.spec.competitive else later.T, later)
        note = f"\n{min(entry['games'] for entry in self.entries[1:])} games or more a pair"
        if run.spec.competitive:
            note += "; red below the diagonal is a step back"
        assert run.board
        figure = plots.heat_map(names, table, None, measure.in_returns, note)
        run.board.figure("at_a_glance/5_snapshots_against_each_other", figure, run.timesteps)
        if run.pool.ratings:  # TensorBoard's own charts give all of a run's curves one colour
            run.board.figure("at_a_glance/2_members", plots.members(run.pool.ratings), run.timesteps)
        self._drawn, self._draw_after = True, began + 200 * (time.monotonic() - began)  # 0.5% of the run's time
