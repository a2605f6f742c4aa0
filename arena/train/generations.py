"""Measuring a population after each round of turns, and the record of who came from whom."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from arena.common.statistics import Estimate
from arena.judge import write_csv
from arena.judge.measure import Measure
from arena.nn.building import agents_from
from arena.run import ranks
from arena.train.fitness import CrossPlay, cross_play, score_against
from arena.train.member import Member
from arena.train.population import Population

FIGURE_SECONDS = 45  # drawing takes about a second


class Generations:
    """The leading rank plays the games. Every rank gets the results, and the same `rng`, and so selects alike."""

    def __init__(self, population: Population) -> None:
        self.population, self.run = population, population.run
        self.rng = np.random.default_rng(ranks.share(self.run.new_seed()))
        self.number = 0
        self.lineage: list[dict[str, Any]] = []
        self._latest: CrossPlay | None = None
        self._drawn_at = -np.inf
        self.run.keep("generations", self)
        self.run.before_stopping.append(self._draw)
        self._write()

    def measure_fitness(self, games: int) -> np.ndarray:
        """[policy, main member], from about so many games each. From here on, every rank holds every member."""
        run, everyone = self.run, self.population.everyone
        if ranks.apart():
            states = ranks.share([member.state_dict() for member in everyone])
            for member, state in zip(everyone, () if run.leads else states, strict=False):
                member.load_state_dict(state)
        self._latest = ranks.share(cross_play(self.population, games, run.new_seed()) if run.leads else None)
        assert self._latest
        for members, estimates in zip(self.population.members, self._latest.fitness, strict=True):
            for member, estimate in zip(members, estimates, strict=False):
                self._log(f"fitness/{member.name}", Estimate(*estimate))
        return self._latest.fitness[..., 0]

    def score(self, member: Member, rivals: Sequence[Member], games: int, from_pool: int = 0) -> float:
        """Against these members, or instead against so many snapshots drawn evenly from the pool. 0.5 is even."""
        run, score = self.run, Estimate(0, 0, 0)
        if run.leads:
            ids = run.pool.ids()
            snapshots = (
                [run.pool.get(ids[index]) for index in run.rng.permutation(len(ids))[:from_pool]] if from_pool else []
            )
            agents = agents_from(filter(None, snapshots), run.args.network, run.args.device)
            agents = agents or [rival.player for rival in rivals]
            score = score_against(self.population, member.player, agents, games, self.number)
            run.log(f"exploiter_score/{member.name}", score)
        return ranks.share(score.value)

    def note(self, event: str, member: Member, **details: Any) -> None:
        """Add a row to lineage.csv."""
        generation = self.number if event == "start" else self.number + 1
        when = {"generation": generation, "iteration": self.run.iteration, "timesteps": self.run.timesteps}
        who = {"event": event, "policy": member.policy, "member": member.index}
        self.lineage.append(when | who | details | member.notes["hyperparameters"])

    def begin_next(self) -> None:
        self.number += 1
        for member in self.population.everyone:
            for name, value in member.notes["hyperparameters"].items():
                self._log(f"{name}/{member.name}", value)
        self._write()
        if time.monotonic() - self._drawn_at > FIGURE_SECONDS:
            self._draw()

    def state_dict(self) -> dict[str, Any]:
        return {"number": self.number, "lineage": self.lineage}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.number, self.lineage = state["number"], state["lineage"]

    def _log(self, tag: str, value: float | Estimate) -> None:
        if self.run.leads:
            self.run.log(tag, value)

    def _write(self) -> None:
        if self.run.leads:
            columns = "generation iteration timesteps event policy member parent fitness parent_fitness"
            write_csv(self.run.path / "lineage.csv", self.lineage, columns.split())

    def _draw(self) -> None:
        self._write()
        if self.run.board and (latest := self._latest):
            from arena.judge import plots

            self.run.board.figure("population/family_tree", plots.family_tree(self.lineage), self.run.timesteps)
            if latest.table is not None:
                table = plots.heat_map(latest.names, latest.table, returns=Measure.of(self.run.spec).in_returns)
                self.run.board.figure("population/cross_play", table, self.run.timesteps)
            self._latest, self._drawn_at = None, time.monotonic()
