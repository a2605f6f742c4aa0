"""The one network that a search script trains, with its optimiser, its snapshots and its rating."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from arena.games import game_seeds
from arena.nn.agent import Agent, agent_from_snapshot, load_network_class
from arena.play import NetworkPlayer
from arena.run import Run
from arena.train.camera import Camera
from arena.train.jury import Jury
from arena_utils import Snapshot, SnapshotId

NAME = "policy_0/member_0"


class Apprentice:
    """`make()` gives the agent and its optimiser. A timestep of the run costs as much as `cost` plain moves.

    `opponents` names outside players to measure it against. An iteration has `games` games, or by default one batch.
    """

    def __init__(
        self,
        run: Run,
        make: Callable[[], tuple[Agent, Any]],
        cost: float,
        opponents: Sequence[str] = (),
        games: int | None = None,
    ) -> None:
        self.run, args = run, run.args
        # Iterations differ in length, so curves get their points at multiples of a typical one.
        length = max(run.spec.typical_length - args.opening_moves // 2, 1)
        run.marks.unit, run.marks.nominal = (games or args.num_envs) * length, True
        self.network = load_network_class(args.network)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(game_seeds(1, args.seed)[0]))
            self.agent, self.optimizer = make()
        self.number = -1  # of the newest snapshot
        self.notes: dict[str, Any] = {}  # plain values that the script wants saved
        self.host = run.host(args.num_envs)
        self.jury = Jury(run, self.host, opponents, cost)
        self.ladder = self.jury.ladder
        self.camera = Camera(run, self.host) if args.capture_video else None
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
        """Judge the newest snapshot's bare network, if the run has passed a mark. Film a game if one is due."""
        run, jury = self.run, self.jury
        if self.camera and not run.signal and (last or self.camera.due()):
            self.camera.film(NetworkPlayer(self.agent))
        jury.look_back()
        steps = [run.marks.last(run.timesteps)] if last else jury.due()
        if run.signal or not steps:
            return
        agents = [agent_from_snapshot(self.newest(), self.network).to(run.args.device)]
        if last:
            jury.settle({NAME: agents})
        else:
            jury.rate(steps, {NAME: agents}, NAME)
        if (rating := self.ladder.ratings.get(NAME)) is not None:
            jury.log(steps, {f"rating/{NAME}": rating, "at_a_glance/1_best_rating": rating})
            run.standing = f"rating {jury.shown(rating)}"
            if last:
                run.summary.append(
                    f"Snapshot {self.number} is rated {jury.shown(rating)} without search (random play is 0)."
                )
        if last:
            run.summary += jury.conclude(NAME, agents)

    def state_dict(self) -> dict[str, Any]:
        trained = {"agent": self.agent.state_dict(), "optimizer": self.optimizer.state_dict()}
        return trained | {"number": self.number, "notes": self.notes}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.agent.load_state_dict(state["agent"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.number, self.notes = state["number"], state["notes"]
