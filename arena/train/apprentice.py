"""The one network that a search script trains, with its optimiser, its snapshots and its rating."""

from collections.abc import Callable
from typing import Any

import torch

from arena.games import game_seeds
from arena.judge.ladder import Ladder
from arena.nn.agent import Agent, agent_from_snapshot, load_network_class
from arena.play import NetworkPlayer
from arena.run import Run
from arena.train.camera import Camera
from arena.train.history import History
from arena_utils import Snapshot, SnapshotId

NAME = "policy_0/member_0"


class Apprentice:
    """`make()` gives the agent and its optimiser. A timestep of the run costs as much as `cost` plain moves."""

    def __init__(self, run: Run, make: Callable[[], tuple[Agent, Any]], cost: float) -> None:
        self.run, self._cost, args = run, cost, run.args
        self.network = load_network_class(args.network)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(game_seeds(1, args.seed)[0]))
            self.agent, self.optimizer = make()
        self.number = -1  # of the newest snapshot
        self.notes: dict[str, Any] = {}  # plain values that the script wants saved
        self.host = run.host(args.num_envs)
        self.ladder = run.keep("ladder", Ladder(self.host, args.seed, self.network, args.device))
        self.history = run.keep("history", History(run, self.host))
        self.camera = Camera(run, self.host) if args.capture_video else None
        run.keep("apprentice", self)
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
        """Rate the newest snapshot's bare network, if it is new and the budget allows. Film a game if one is due."""
        run = self.run
        if self.camera and not run.signal and (last or self.camera.due()):
            self.camera.film(NetworkPlayer(self.agent))
        self.history.update(last)
        effort = int(run.timesteps * self._cost)
        if not run.signal and self.notes.get("rated") != self.number and (last or self.ladder.affordable(effort)):
            self.notes["rated"] = self.number
            agent = agent_from_snapshot(self.newest(), self.network).to(run.args.device)
            if (rating := self.ladder.rate(NAME, [agent])) is not None:
                run.log(f"rating/{NAME}", rating)
                run.log("at_a_glance/1_best_rating", rating)
                run.standing = f"rating {rating:.0f}"
        if last and NAME in self.ladder.ratings:
            rating = self.ladder.ratings[NAME]
            run.summary.append(f"Snapshot {self.number} is rated {rating:.0f} without search (random play is 0).")

    def state_dict(self) -> dict[str, Any]:
        trained = {"agent": self.agent.state_dict(), "optimizer": self.optimizer.state_dict()}
        return trained | {"number": self.number, "notes": self.notes}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.agent.load_state_dict(state["agent"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.number, self.notes = state["number"], state["notes"]
