"""The members of every learning policy: their weights, optimisers, games, snapshots and ratings."""

import copy
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from arena_envs.host import game_seeds
from arena_utils import SnapshotId

from . import ranks
from .agent import Agent, agent_from_snapshot, load_network_class
from .curricula import PrioritizedFictitiousSelfPlay
from .ladder import SHARE, Ladder
from .optimizer import Muon, make_optimizer
from .players import player_of
from .rollout import Batch
from .run import Run
from .seating import Seating
from .table import Table
from .video import Camera


@dataclass(eq=False)
class Member:
    policy: int
    index: int
    agent: Agent
    optimizer: Muon
    curriculum: PrioritizedFictitiousSelfPlay = field(default_factory=PrioritizedFictitiousSelfPlay)  # its scores
    average: Agent | None = None  # of its recent weights, with --hidden-information
    iterations: int = 0
    timesteps: int = 0
    notes: dict[str, Any] = field(default_factory=dict)  # plain values that a script wants saved with the member
    experience: list[Batch] = field(default_factory=list)  # closed decisions, waiting for its next update

    @property
    def name(self) -> str:
        return f"policy_{self.policy}/member_{self.index}"

    @property
    def player(self) -> Agent:
        """The weights that are saved and judged."""
        return self.average or self.agent

    def take_experience(self) -> Batch:
        if not self.experience:  # none of its seats moved
            layout = self.agent.layout
            empty = np.zeros((0, layout.observation_size), layout.dtype), np.zeros((0, layout.mask_size), bool)
            actions: np.ndarray = np.zeros((0, layout.branches + layout.dimensions), layout.action_dtype)
            return Batch(*self.agent.tensors(*empty, np.zeros(0, np.int64), actions, *np.zeros((3, 0), np.float32)))
        batch, self.experience = Batch.join(self.experience), []
        return batch

    def state_dict(self) -> dict[str, Any]:
        rows = [[*opponent, *tally] for opponent, tally in self.curriculum.record.items()]
        scores = torch.tensor(rows, dtype=torch.float64)
        rest = {
            "average": self.average and self.average.state_dict(),
            "iterations": self.iterations,
            "timesteps": self.timesteps,
            "notes": self.notes,
        }
        return {
            "agent": self.agent.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scores": scores,
            **rest,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.agent.load_state_dict(state["agent"])
        if self.average:
            self.average.load_state_dict(state["average"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.curriculum.record = {SnapshotId(*map(int, row[:3])): (row[3], row[4]) for row in state["scores"].tolist()}
        self.iterations, self.timesteps, self.notes = (
            state["iterations"],
            state["timesteps"],
            copy.deepcopy(state["notes"]),
        )


class Population:
    """`members[policy][index]`. Each of the first policy's members has its own games, which pause while it rests."""

    def __init__(self, run: Run, size: int, num_games: int, helpers: int = 0) -> None:
        self.run, self.args, self.num_games = run, run.args, num_games
        self.seating = Seating.from_args(run.args, run.spec)
        self.host = run.host(num_games)
        self.network = load_network_class(run.args.network)
        policies = range(self.seating.num_learners)
        self.members = [[self.new_member(policy, index) for index in range(size + helpers)] for policy in policies]
        self.ranked = size  # members beyond this many only serve the others
        self.current: list[int] = []  # the member that each learner has taken up
        self._turns: list[list[int]] = [[] for _ in policies]
        self._tables: dict[int, Table] = {}
        self._rated_at: dict[str, int] = {}
        self.ladder = run.keep("ladder", Ladder(self.host, run.args.seed, self.network, run.args.device))
        run.keep("population", self)
        run.pool.in_use = lambda: {draw.source for table in self._tables.values() for draw, _ in table.live.values()}
        run.before_stopping.append(self.snapshot_all)
        self.camera = Camera(run, self.host) if run.args.capture_video and run.leads else None
        for member in self.everyone:
            if not run.pool.history(member.policy, member.index) or not run.iteration:
                self.snapshot(member)
        run.members = [
            [(m.policy, m.index) for m in entrant] for entrant in self.entrants().values() if entrant[0].index < size
        ]
        run.best = run.best if run.best in run.members else run.members[0]
        for line in self.seating.explain():
            run.say(line)

    @property
    def everyone(self) -> list[Member]:
        return [member for members in self.members for member in members]

    @property
    def learners(self) -> list[Member]:
        return [self.members[policy][index] for policy, index in enumerate(self.current)]

    def new_member(self, policy: int, index: int, generation: int = 0) -> Member:
        """A member with its own initial weights, the same on every rank."""
        seats = self.seating.trained_seats(policy)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(game_seeds(1, self.args.seed, policy, index, generation, 0)[0]))
            agent = Agent(self.run.spec, self.run.setup.design(seats=seats), self.network)
        if initial := self.run.setup.initial:
            agent.start_from(next((s for s in initial if s["design"]["seats"] == seats), initial[0])["weights"])
        agent.to(self.args.device).eval()  # dropout and batch statistics would make the first PPO ratio differ from 1
        weighting: Any = "pfsp" if self.args.curriculum == "uniform" else self.args.curriculum
        curriculum = PrioritizedFictitiousSelfPlay(weighting=weighting, p=self.args.pfsp_power, seed=self.run.rng)
        optimizer = make_optimizer(agent, self.args.optimizer, self.args.learning_rate, self.args.momentum)
        average = copy.deepcopy(agent).requires_grad_(False) if self.args.hidden_information else None
        return Member(policy, index, agent, optimizer, curriculum, average)

    def overwrite(self, member: Member, source: Member) -> None:
        """Give a member another's weights, optimiser state and scores. It keeps its name, counters and history."""
        own = {"iterations": member.iterations, "timesteps": member.timesteps, "notes": member.notes}
        member.load_state_dict(source.state_dict() | own)
        member.notes.pop("unchanged_since", None)
        member.experience.clear()  # made with weights that it no longer has
        for table in self._tables.values():
            if table.carried:
                table.carried.decisions = [made for made in table.carried.decisions if made.owner is not member]

    def take_turns(self) -> None:
        """Each learner takes up its next member. Members go in shuffled rounds, so none starves."""
        for turns, members in zip(self._turns, self.members, strict=True):
            if not turns:
                turns += ranks.share(self.run.rng.permutation(len(members)).tolist())
        self.current = [turns.pop() for turns in self._turns]

    def table(self, index: int) -> Table:
        if index not in self._tables:
            games = self.host.open(self.num_games)
            games.reset(game_seeds(self.num_games, self.run.new_seed()), (0, self.args.opening_moves))
            rng = np.random.default_rng(self.run.new_seed())
            self._tables[index] = Table(games, self.seating, rng, max_live=3 * self.args.num_opponents)
        return self._tables[index]

    def snapshot(self, member: Member) -> None:
        """Add the member's weights to the pool, unless its newest snapshot already holds them."""
        run, history = self.run, self.run.pool.history(member.policy, member.index)
        fresh = history and history[-1].iteration in (run.iteration, member.notes.get("unchanged_since"))
        if run.leads and not fresh:
            notes = {"script": run.setup.script, "iteration": run.iteration, "timesteps": run.timesteps}
            run.pool.add(SnapshotId(member.policy, member.index, run.iteration), member.player.snapshot(**notes))
        if not fresh:
            member.notes["unchanged_since"] = run.iteration

    def sample_history(self, count: int) -> list[Agent]:
        """Up to `count` agents, drawn evenly from the whole pool."""
        ids = self.run.pool.ids()
        snapshots = [self.run.pool.get(ids[index]) for index in self.run.rng.permutation(len(ids))[:count]]
        return [agent_from_snapshot(found, self.network).to(self.args.device) for found in snapshots if found]

    def count_iteration(self, learners: list[Member], timesteps: int) -> None:
        for member in learners:
            self.run.require_finite(member.agent.is_finite())
            member.iterations += 1
            member.timesteps += timesteps
            member.notes.pop("unchanged_since", None)

    def entrants(self) -> dict[str, list[Member]]:
        """What gets a rating: each member, or with fixed seats each line-up of same-numbered members."""
        if self.seating.trained_seats(0) is None:
            return {member.name: [member] for member in self.everyone}
        return {f"member_{index}": list(line_up) for index, line_up in enumerate(zip(*self.members, strict=True))}

    def rate(self) -> None:
        """Rate whoever has waited longest, for as long as the budget for rating allows."""
        run = self.run
        if self.camera and self.camera.due():
            self._film()
        if not run.leads or run.signal or not self.ladder.affordable(run.timesteps):
            return
        entrants, began = self.entrants(), time.monotonic()
        for name in sorted(entrants, key=lambda name: self._rated_at.get(name, -1)):
            trained = sum(member.iterations for member in entrants[name])
            if run.signal or not self.ladder.affordable(run.timesteps):
                break
            if trained != self._rated_at.get(f"trained {name}"):
                self._rated_at |= {name: run.iteration, f"trained {name}": trained}
                agents = [member.player for member in entrants[name]]
                if self.ladder.rate(name, agents, 2 * SHARE * run.timesteps - self.ladder.effort) is not None:
                    self._report([name])
        self._count_rating_time(began)

    def conclude(self) -> None:
        """End a finished run with a round robin, and rank the members."""
        run, entrants = self.run, self.entrants()
        if not run.leads or run.signal:
            return
        contenders = {name: members for name, members in entrants.items() if members[0].index < self.ranked}
        agents = {name: [member.player for member in members] for name, members in contenders.items()}
        began = time.monotonic()
        self.ladder.conclude(agents, run.timesteps)
        self._count_rating_time(began)
        self._report([name for name in contenders if name in self.ladder.ratings])
        self._film()
        run.summary.append(f"Members, by {'rating (random play is 0)' if run.spec.competitive else 'mean return'}:")
        for place, name in enumerate(self._ranking(), 1):
            rating = (
                self._shown(self.ladder.ratings[name]) if name in self.ladder.ratings else "too short a run to rate"
            )
            run.summary.append(f"{place:3}. {name}  {rating}  ({entrants[name][0].timesteps:,} timesteps)")

    def state_dict(self) -> dict[str, Any]:
        kept = set(self.run.pool.ids())
        for member in self.everyone:  # scores against thinned snapshots would pile up
            member.curriculum.record = {key: tally for key, tally in member.curriculum.record.items() if key in kept}
        members = [member.state_dict() for member in self.everyone]
        return {"members": members, "current": self.current, "turns": self._turns, "rated_at": self._rated_at}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for member, saved in zip(self.everyone, state["members"], strict=True):
            member.load_state_dict(saved)
        self.current, self._turns, self._rated_at = state["current"], state["turns"], state["rated_at"]

    def snapshot_all(self) -> None:
        for member in self.everyone:
            if member.index < self.ranked:
                self.snapshot(member)

    def _count_rating_time(self, began: float) -> None:
        self.ladder.seconds += time.monotonic() - began
        self.run.log("charts/rating_time_share", self.ladder.seconds / self.run.seconds)

    def _film(self) -> None:
        if self.camera:
            self.camera.film(player_of([self.members[policy][index].player for policy, index in self.run.best]))

    def _ranking(self) -> list[str]:
        entrants = {name: members for name, members in self.entrants().items() if members[0].index < self.ranked}
        ratings = self.ladder.ratings
        return sorted(entrants, key=lambda name: (-ratings.get(name, -np.inf), -entrants[name][0].timesteps))

    def _shown(self, rating: float) -> str:
        return f"{rating:.0f}" if self.run.spec.competitive else f"{rating:.4g}"

    def _report(self, names: list[str]) -> None:
        entrants, best = self.entrants(), self._ranking()[0]
        for name in names:
            for member in entrants[name]:
                self.run.log(f"rating/{member.name}", self.ladder.ratings[name])
        self.run.best = [(member.policy, member.index) for member in entrants[best]]
        if best in self.ladder.ratings:
            measure = "rating" if self.run.spec.competitive else "return"
            self.run.standing = f"{measure} {self._shown(self.ladder.ratings[best])}"
