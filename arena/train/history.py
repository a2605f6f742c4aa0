"""The best member's snapshots against each other, as a heat map that grows with the run, beside the ratings."""

import time
from typing import Any

import numpy as np

from arena.games import Host
from arena.nn import agent_from_snapshot
from arena.play import duels
from arena.play.players import player_of
from arena.run import Run

SHARE = 0.015  # of the run's timesteps
MOST_ENTRIES = 12
FEWEST_ROUNDS, ENOUGH_ROUNDS = 4, 50  # for each pair, of two games each


class History:
    """An entry holds its own weights, so that thinning the pool and judging it never affect each other."""

    def __init__(self, run: Run, host: Host) -> None:
        self.run, self.host = run, host
        self.entries: list[dict[str, Any]] = []  # oldest first, each with its `results` against the earlier ones
        self.effort = 0
        self._progress, self._drawn, self._draw_after = 0.0, True, 0.0

    def update(self, last: bool = False) -> None:
        """Add the newest snapshot at each tenth of the run, and sooner while the run's length keeps doubling."""
        run = self.run
        if not run.board or run.signal or run.spec.num_seats == 1:
            return
        self.entries = self.entries or self._entry(0)
        budget = SHARE * run.timesteps - self.effort
        rounds = min(int(budget / (2 * run.spec.typical_length * max(len(self.entries), 1))), 4 * ENOUGH_ROUNDS)
        if self.entries and rounds >= FEWEST_ROUNDS:
            doubled = rounds >= ENOUGH_ROUNDS and run.timesteps >= 2 * self.entries[-1]["timesteps"]
            for entry in self._entry(-1) if last or doubled or run.progress >= self._progress + 0.1 else ():
                if entry["timesteps"] > self.entries[-1]["timesteps"]:
                    self._add(entry, rounds, 3 * budget)
        if len(self.entries) > 1 and (last or (not self._drawn and time.monotonic() > self._draw_after)):
            self._draw()

    def warnings(self) -> list[str]:
        """What the heat map says against the newest snapshot."""
        if len(self.entries) < 2 or not self.run.spec.competitive:
            return []
        from arena.judge.statistics import wilson

        newest = self.entries[-1]
        name, score = min(newest["results"].items(), key=lambda result: result[1])
        if wilson(score, newest["games"])[1] >= 0.5:
            return []
        return [f"Warning: an earlier snapshot, {name}, clearly beats the last, which scores {score:.2f} against it."]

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

    def _add(self, entry: dict[str, Any], rounds: int, max_effort: float) -> None:
        from arena.judge.statistics import wilson

        run, earlier = self.run, self.entries
        players = [
            player_of([agent_from_snapshot(one, run.args.network).to(run.args.device) for one in entrant["snapshots"]])
            for entrant in (*earlier, entry)
        ]
        pairs = [(len(earlier), index) for index in range(len(earlier))]
        scores, played = duels(self.host, players, pairs, range(rounds), run.args.seed, max_effort=max_effort)
        self.effort, self._progress = self.effort + played.effort, run.progress
        if np.isnan(scores).any():  # the games that did finish are the short ones
            return
        results = (scores if run.spec.competitive else played.returns.mean(1).reshape(scores.shape)).mean((0, 2))
        entry["games"] = 2 * rounds
        entry["results"] = {old["name"]: x for old, x in zip(earlier, results.tolist(), strict=True)}
        if run.spec.competitive:
            run.log("history/mean_score", results.mean())
            run.log("history/worst_score", results.min())
            run.log("at_a_glance/4_past_snapshots_that_clearly_beat_it", (wilson(results, 2 * rounds)[1] < 0.5).sum())
        self.entries, self._drawn = [*earlier, entry], False
        if len(self.entries) > MOST_ENTRIES:  # the one whose loss leaves the smallest gap goes
            steps = np.array([one["timesteps"] for one in self.entries])
            del self.entries[1 + (steps[2:] - steps[:-2]).argmin()]

    def _draw(self) -> None:
        from arena.judge import plots

        run, began, names = self.run, time.monotonic(), [entry["name"] for entry in self.entries]
        later = np.array([[entry["results"].get(name, np.nan) for name in names] for entry in self.entries])
        table = np.where(np.isnan(later), 1 - later.T if run.spec.competitive else later.T, later)
        note = f"\n{min(entry['games'] for entry in self.entries[1:])} games or more a pair"
        if run.spec.competitive:
            note += "; red below the diagonal is a step back"
        assert run.board
        figure = plots.heat_map(names, table, None, not run.spec.competitive, note)
        run.board.figure("at_a_glance/5_snapshots_against_each_other", figure, run.timesteps)
        if run.pool.ratings:  # TensorBoard's own charts give all of a run's curves one colour
            run.board.figure("at_a_glance/2_members", plots.members(run.pool.ratings), run.timesteps)
        self._drawn, self._draw_after = True, began + 100 * (time.monotonic() - began)  # a hundredth of the run's time
