"""The one network that a search script trains, with its optimiser, its snapshots and its rating."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from arena.games import game_seeds
from arena.nn import Agent, agent_from_snapshot
from arena.run import Run
from arena.train.auditor import Auditor
from arena.train.evaluator import Evaluator
from arena.train.member import Member
from arena_utils import Snapshot, SnapshotId


class Apprentice:
    """`make(args, run)` gives the agent and its optimiser. A timestep of the run costs as much as `cost` plain moves.

    `opponents` names outside players to measure it against. An iteration has `games` games, or by default one batch.
    """

    def __init__(
        self,
        run: Run,
        make: Callable[..., tuple[Agent, Any]],
        cost: float,
        opponents: Sequence[str] = (),
        games: int | None = None,
    ) -> None:
        self.run, args = run, run.args
        # Iterations differ in length, so curves get their points at multiples of a typical one.
        length = max(run.spec.typical_length - args.opening_moves // 2, 1)
        run.marks.unit, run.marks.nominal = (games or args.num_envs) * length, True
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(game_seeds(1, args.seed)[0]))
            self.agent, self.optimizer = make(args, run)
        self.number = -1  # of the newest snapshot
        self.notes: dict[str, Any] = {}  # plain values that the script wants saved
        self.host = run.host(args.num_envs)
        self._rated, self._rated_number = Member(0, 0, self.agent, None), -1  # it stands for the newest snapshot
        entrants = {self._rated.name: [self._rated]}
        self._evaluator = Evaluator(run, self.host, entrants, 1, opponents, cost, lambda: self.number)
        self._auditor = Auditor(run, self.host, cost)
        run.keep("apprentice", self)
        run.before_stopping.append(lambda: run.require_finite(self.agent.is_finite()))
        self.newest()

    def snapshot(self) -> Snapshot:
        run = self.run
        run.require_finite(self.agent.is_finite())
        return self.agent.snapshot(**run.origin)

    def publish(self, snapshot: Snapshot) -> None:
        """Add a snapshot to the pool, under the next number."""
        self.number += 1
        self.run.pool.add(SnapshotId(0, 0, self.number), snapshot)

    def newest(self) -> Snapshot:
        """The newest snapshot that can be read. If there is none, the present weights become one."""
        pool = self.run.pool
        while history := pool.history(0, 0):
            if snapshot := pool.get(history[-1]):
                return snapshot
        self.publish(snapshot := self.snapshot())
        return snapshot

    def rate(self, last: bool = False) -> None:
        """Judge the newest snapshot's bare network, if the run has passed a mark or has ended."""
        run, rated = self.run, self._rated
        if self._rated_number != self.number:
            rated.agent = agent_from_snapshot(self.newest(), run.args.network).to(run.args.device)
        rated.timesteps, self._rated_number = run.timesteps, self.number
        if last:
            run.summary.append(f"Snapshot {self.number} is rated by its bare network, without search:")
            self._evaluator.conclude()
        else:
            self._auditor.look([rated.agent])
            self._evaluator.rate()

    def state_dict(self) -> dict[str, Any]:
        trained = {"agent": self.agent.state_dict(), "optimizer": self.optimizer.state_dict()}
        return trained | {"number": self.number, "notes": self.notes}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self.run.setup.corrected:
            self.agent.inherit(state["agent"])
        else:
            self.agent.load_state_dict(state["agent"])
            self.optimizer.load_state_dict(state["optimizer"])
        self.number, self.notes = state["number"], state["notes"]
