"""Turning the script's draws into seated players, and logging how the learners fare against them."""

import copy
from collections.abc import Callable

import numpy as np

from arena_envs.errors import RunError
from arena_utils import Snapshot, SnapshotId

from . import ranks
from .agent import Agent, agent_from_snapshot
from .loading import load_player
from .players import NetworkPlayer, Player
from .population import Member, Population
from .table import Draw, Table

Rule = Callable[[tuple[int, ...]], Draw]  # from the learning policies that a player may load, to its draw
Loaded = list[tuple[Draw, Snapshot | None]]


class Opponents:
    def __init__(self, population: Population) -> None:
        self.population, self.run, self.args = population, population.run, population.args
        self.sample = self.args.opponent_actions == "sample"
        self.fixed = {
            name: load_player(
                name,
                self.run.spec,
                self.args.network,
                seed=self.run.new_seed(),
                sample=self.sample,
                device=self.args.device,
            )
            for name in self.args.fixed_opponents
        }
        self.draws = {"recent": 0, "historical": 0, "fixed": 0}
        self._templates: dict[int, Agent] = {}
        self.run.keep("opponents", self)

    def reload(self, learners: list[Member], rule: Rule, here: bool = True) -> None:
        """Draw the players that these learners' new games will get. `here` says whether this rank plays them."""
        drawn = ranks.share(self._draw(rule) if self.run.leads else {})
        if here:
            table = self.population.table(learners[0].index)
            self._seat(table, drawn)
            table.seat_learners([member.index for member in learners])

    def _draw(self, rule: Rule) -> dict[tuple[int, ...], Loaded]:
        """Apply the rule and read the snapshots, on the rank that has the pool."""
        drawn: dict[tuple[int, ...], Loaded] = {pool: [] for pool in self.population.seating.pools()}
        for pool, loaded in drawn.items():
            while len(loaded) < self.args.num_opponents:
                draw = rule(pool)
                snapshot = self.run.pool.get(draw.source) if isinstance(draw.source, SnapshotId) else None
                if isinstance(draw.source, SnapshotId) and not snapshot:  # damaged, and now out of the pool
                    self._replace_lost(self.population.members[draw.source.policy][draw.source.member])
                    continue
                loaded.append((draw, snapshot))
        return drawn

    def _seat(self, table: Table, drawn: dict[tuple[int, ...], Loaded]) -> None:
        room = table.room()
        for pool, loaded in drawn.items():
            players = dict(table.live.values())
            for draw, snapshot in loaded[:room]:
                if draw not in players:
                    players[draw] = self._player(draw, snapshot)
                self.draws[draw.kind] = self.draws.get(draw.kind, 0) + 1
            table.offer(pool, [(draw, players[draw]) for draw, _ in loaded[:room]])
        if from_pool := self.draws["recent"] + self.draws["historical"]:
            self.run.log("selfplay/recent_share", self.draws["recent"] / from_pool)

    def record(self, table: Table, learners: list[Member]) -> None:
        """Log the games that have finished at this table."""
        run = self.run
        for member, results in zip(learners, table.take_results(), strict=False):
            run.log(f"timesteps/{member.name}", member.timesteps)
            if not len(results.returns):
                continue
            run.log("charts/episodic_return", results.returns.mean())
            run.log("charts/episodic_length", results.lengths.mean())
            run.log(f"episodic_return/{member.name}", results.returns.mean())
            for draw, scores in results.scores.items():
                if isinstance(draw.source, SnapshotId):
                    member.curriculum.update_winrate(draw.source, scores)
            for kind in {draw.kind for draw in results.scores} if run.spec.competitive else ():
                scores = np.concatenate([scores for draw, scores in results.scores.items() if draw.kind == kind])
                run.log(f"selfplay/score_vs_{kind}", scores.mean())

    def state_dict(self) -> dict[str, int]:
        return self.draws

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.draws = state

    def _player(self, draw: Draw, snapshot: Snapshot | None) -> Player:
        if not (snapshot and isinstance(draw.source, SnapshotId)):
            return self.fixed[str(draw.source)]
        if draw.source.policy not in self._templates:
            template = agent_from_snapshot(snapshot, self.population.network)
            self._templates[draw.source.policy] = template.to(self.args.device)
        template = self._templates[draw.source.policy]
        agent = copy.deepcopy(template, {id(part): part for part in (template.spec, template.layout)})
        agent.load_state_dict(snapshot["weights"])
        return NetworkPlayer(agent, self.sample)

    def _replace_lost(self, member: Member) -> None:
        """Every member stays in the pool, even if all its files have gone."""
        if not self.run.pool.history(member.policy, member.index):
            self.population.snapshot(member)
        if not self.run.pool.history(member.policy, member.index):
            raise RunError(f"No snapshot of {member.name} can be read back from {self.run.pool.folder}.")
