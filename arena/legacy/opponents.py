"""`Opponents` as version 0.1 had it: it turned a script's draws into seated players, and kept their scores."""

import copy
from collections.abc import Callable

from arena.errors import RunError
from arena.legacy.population import Population
from arena.nn import Agent, agent_from_snapshot
from arena.play import NetworkPlayer, Player, load_player
from arena.run import ranks
from arena.train import Draw, Member, Scoreboard, Table
from arena_utils import Snapshot, SnapshotId

Rule = Callable[[tuple[int, ...]], Draw]  # from the learning policies that a player may load, to its draw
Loaded = list[tuple[Draw, Snapshot | None]]


class Opponents(Scoreboard):
    def __init__(self, population: Population) -> None:
        super().__init__(population.run)
        self.population, self.args = population, population.args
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
        self._templates: dict[int, Agent] = {}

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
            self.log_draws(draw for draw, _ in loaded[:room])
            table.offer(pool, [(draw, players[draw]) for draw, _ in loaded[:room]])

    def record(self, table: Table, learners: list[Member]) -> None:
        """Log the games that have finished at this table."""
        for member, results in zip(learners, table.take_results(), strict=False):
            self.log_results(member, results)
            for draw, scores in results.payoffs.items():
                if isinstance(draw.source, SnapshotId):
                    member.curriculum.update_payoff(draw.source, scores)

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
