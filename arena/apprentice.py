"""The one network that a search script trains, with its optimiser, its snapshots and its rating."""

from typing import Any

import torch

from arena_envs.host import game_seeds
from arena_utils import Snapshot, SnapshotId

from .agent import Agent, agent_from_snapshot, load_network_class
from .ladder import Ladder
from .optimizer import make_optimizer
from .players import NetworkPlayer
from .run import Run
from .video import Camera

NAME = "policy_0/member_0"


class Apprentice:
    def __init__(self, run: Run, extra_outputs: int = 0) -> None:
        self.run, args = run, run.args
        self.network = load_network_class(args.network)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(game_seeds(1, args.seed)[0]))
            self.agent = Agent(run.spec, run.setup.design(extra_outputs=extra_outputs), self.network)
        self.agent.value_scale.std.fill_(1)  # results already lie from -1 to 1
        if run.setup.initial:
            self.agent.start_from(run.setup.initial[0]["weights"])
        self.agent.to(args.device).eval()
        self.optimizer = make_optimizer(self.agent, args.optimizer, args.learning_rate)
        self.number = -1  # of the newest snapshot
        self.notes: dict[str, Any] = {}  # plain values that the script wants saved
        self.host = run.host(args.num_envs)
        self.ladder = run.keep("ladder", Ladder(self.host, args.seed, self.network, args.device))
        self.camera = Camera(run, self.host) if args.capture_video else None
        run.keep("apprentice", self)
        self.newest()

    def snapshot(self) -> Snapshot:
        run = self.run
        run.require_finite(self.agent.is_finite())
        return self.agent.snapshot(script=run.setup.script, iteration=run.iteration, timesteps=run.timesteps)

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

    def step(self, loss: torch.Tensor) -> None:
        """One step of the optimiser, at the learning rate that the run's progress gives."""
        args = self.run.args
        rate = args.learning_rate * (1 - self.run.progress if args.anneal_lr else 1)
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.agent.parameters(), 1.0, foreach=True)
        self.optimizer.step()
        self.run.log("charts/learning_rate", rate)

    def rate(self, last: bool = False) -> None:
        """Rate the newest snapshot's bare network, if it is new and the budget allows. Film a game if one is due."""
        run = self.run
        if self.camera and not run.signal and (last or self.camera.due()):
            self.camera.film(NetworkPlayer(self.agent))
        effort = run.timesteps * run.args.simulations // 8  # a searched move costs many plain ones
        if not run.signal and self.notes.get("rated") != self.number and (last or self.ladder.affordable(effort)):
            self.notes["rated"] = self.number
            agent = agent_from_snapshot(self.newest(), self.network).to(run.args.device)
            if (rating := self.ladder.rate(NAME, [agent])) is not None:
                run.log(f"rating/{NAME}", rating)
                run.standing = f"rating {rating:.0f}"
        if last and NAME in self.ladder.ratings:
            run.summary.append(
                f"Snapshot {self.number} is rated {self.ladder.ratings[NAME]:.0f} without search (random play is 0)."
            )

    def state_dict(self) -> dict[str, Any]:
        return {
            "agent": self.agent.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "number": self.number,
            "notes": self.notes,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.agent.load_state_dict(state["agent"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.number, self.notes = state["number"], state["notes"]
