"""The bookkeeping of generations: whose turn it is on which rank, and the record of who came from whom."""

import time
from typing import Any

import numpy as np

from arena.judge import write_csv
from arena.run import ranks
from arena.train.fitness import CrossPlay
from arena.train.population import Member
from arena.train.standings import Standings
from arena.train.table import Tables

FIGURE_SECONDS = 45  # drawing takes about a second


class Generations:
    """Member `index` trains on rank `index % ranks`. After each iteration, all ranks hold all members."""

    def __init__(self, standings: Standings, tables: Tables, iterations: int) -> None:
        self.standings, self.population, self.run = standings, standings.population, standings.run
        self._tables, self._iterations = tables, iterations  # that each member trains for in a generation
        self.number = 0
        self.trained = [0] * len(self.population.members[0])  # iterations in this generation, by table
        self.lineage: list[dict[str, Any]] = []
        self._started: set[int] = set()
        self._latest: CrossPlay | None = None
        self._drawn_at = -np.inf
        self.run.keep("generations", self)
        self.run.before_stopping.append(self._draw)
        self._write()

    @property
    def complete(self) -> bool:
        return min(self.trained) >= self._iterations

    def turns(self) -> dict[int, list[Member]]:
        """By rank, the learners that train in the next iteration: one member of each policy."""
        turns, count = {}, len(self.trained)
        for rank in range(min(ranks.size(), count)):
            own = range(rank, count, ranks.size())
            waiting = [index for index in own if self.trained[index] < self._iterations]
            if waiting:  # later policies rotate, so that line-ups change
                members, at = enumerate(self.population.members), own.index(waiting[0])
                turns[rank] = [row[own[(at + policy * self.number) % len(own)]] for policy, row in members]
        return turns

    def starts(self, learners: list[Member]) -> bool:
        """Whether their turn starts now, or starts again after a resume."""
        starting = learners[0].index not in self._started
        self._started.add(learners[0].index)
        return starting

    def finish_iteration(self, turns: dict[int, list[Member]], timesteps: int) -> None:
        if ranks.size() > 1:
            states = ranks.gather([member.state_dict() for member in turns.get(ranks.rank(), ())])
            for rank in set(turns) - {ranks.rank()}:
                for member, state in zip(turns[rank], states[rank], strict=True):
                    member.load_state_dict(state)
        self.run._relay.deliver()
        for learners in turns.values():
            self.trained[learners[0].index] += 1
            self.population.count_iteration(learners, timesteps)
            self.run.advance(timesteps)

    def overwrite(self, member: Member, source: Member) -> None:
        """A member takes another's weights and optimiser state, and drops the decisions that its own weights made."""
        self.population.overwrite(member, source)
        self._tables.forget(member)

    def note(self, event: str, member: Member, **details: Any) -> None:
        """Add a row to lineage.csv."""
        generation = self.number if event == "start" else self.number + 1
        when = {"generation": generation, "iteration": self.run.iteration, "timesteps": self.run.timesteps}
        who = {"event": event, "policy": member.policy, "member": member.index}
        self.lineage.append(when | who | details | member.notes["hyperparameters"])

    def begin_next(self, results: CrossPlay) -> None:
        self.number, self.trained, self._started = self.number + 1, [0] * len(self.trained), set()
        self._latest = results
        for member in self.population.everyone:
            if member.index < self.population.ranked:
                self.run.log(f"fitness/{member.name}", results.fitness[member.policy, member.index])
            for name, value in member.notes["hyperparameters"].items():
                self.run.log(f"{name}/{member.name}", value)
        self._write()
        if time.monotonic() - self._drawn_at > FIGURE_SECONDS:
            self._draw()

    def state_dict(self) -> dict[str, Any]:
        return {"number": self.number, "trained": self.trained, "lineage": self.lineage}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.number, self.trained, self.lineage = state["number"], state["trained"], state["lineage"]

    def _write(self) -> None:
        if self.run.leads:
            columns = "generation iteration timesteps event policy member parent fitness parent_fitness"
            write_csv(self.run.path / "lineage.csv", self.lineage, columns.split())

    def _draw(self) -> None:
        self._write()
        if self.run.board and self._latest:
            from arena.judge import plots

            self.run.board.figure("population/family_tree", plots.family_tree(self.lineage), self.run.timesteps)
            if self._latest.table is not None:
                table = plots.heat_map(self._latest.names, self._latest.table, returns=self._latest.in_returns)
                self.run.board.figure("population/cross_play", table, self.run.timesteps)
            self._latest, self._drawn_at = None, time.monotonic()
