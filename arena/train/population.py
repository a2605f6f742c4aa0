"""The members of every learning policy, and whose turn it is to learn."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from arena.games import game_seeds
from arena.nn import Agent, agent_from_snapshot
from arena.nn.optimizer import Muon
from arena.run import Run, ranks
from arena.train.curricula import PrioritizedFictitiousSelfPlay
from arena.train.rollout import Batch
from arena.train.seating import Seating
from arena_utils import SnapshotId


@dataclass(eq=False)
class Member:
    policy: int
    index: int
    agent: Agent
    optimizer: Any  # ours, or one of torch's
    curriculum: PrioritizedFictitiousSelfPlay = field(default_factory=PrioritizedFictitiousSelfPlay)  # its scores
    average: Agent | None = None  # of its recent weights; if there is one, it plays in the agent's place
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
            batch = Batch(*self.agent.tensors(*empty, np.zeros(0, np.int64), actions, *np.zeros((3, 0), np.float32)))
            batch.tracks, batch.memories = batch.seats, batch.returns.view(0, self.agent.memory_size)
            batch.watched = batch.seats.bool()
            if hasattr(self.agent, "onlooker"):
                batch.overviews = batch.returns.view(0, self.agent.onlooker.overview.size)
            return batch
        batch, self.experience = Batch.join(self.experience), []
        return batch

    def state_dict(self) -> dict[str, Any]:
        scores = [[*opponent, *tally] for opponent, tally in self.curriculum.record.items()]
        return {
            "agent": self.agent.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scores": torch.tensor(scores, dtype=torch.float64),
            "average": self.average and self.average.state_dict(),
            "iterations": self.iterations,
            "timesteps": self.timesteps,
            "notes": self.notes,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.agent.load_state_dict(state["agent"])
        if self.average:
            self.average.load_state_dict(state["average"])
        self.optimizer.load_state_dict(copy.deepcopy(state["optimizer"]))  # torch's own would share the tensors
        self.curriculum.record = {SnapshotId(*map(int, row[:3])): (row[3], row[4]) for row in state["scores"].tolist()}
        self.iterations, self.timesteps = state["iterations"], state["timesteps"]
        self.notes = copy.deepcopy(state["notes"])


class Population:
    """`members[policy][index]`, each made by `make_member(policy, index)`. All are in the pool from the start.

    Where ranks are `apart`, member `index` trains on rank `index % ranks`, and the leading rank gets a copy.
    """

    def __init__(
        self, run: Run, seating: Seating, make_member: Callable[[int, int], Member], size: int, helpers: int = 0
    ) -> None:
        self.run, self.seating, self._make_member = run, seating, make_member
        policies = range(seating.num_learners)
        self.members = [[self.new_member(policy, index) for index in range(size + helpers)] for policy in policies]
        self.ranked = size  # members beyond this many only serve the others
        self.current: list[int] = []  # the member that each learner has taken up
        self.abreast = ranks.size() if ranks.apart() else 1  # line-ups that train at once
        self._line_ups: list[list[int]] = []  # `current` of each
        self._turns: list[list[int]] = [[] for _ in policies]
        run.keep("population", self)
        run.before_stopping.append(self.snapshot_all)
        self.fill_pool()

    @property
    def everyone(self) -> list[Member]:
        return [member for members in self.members for member in members]

    @property
    def learners(self) -> list[Member]:
        return [self.members[policy][index] for policy, index in enumerate(self.current)]

    @property
    def line_ups(self) -> list[list[Member]]:
        """The `learners` of each process that trains its own."""
        taken = self._line_ups if self.abreast > 1 else [self.current]
        return [[self.members[policy][index] for policy, index in enumerate(own)] for own in taken]

    def new_member(self, policy: int, index: int, generation: int = 0) -> Member:
        """A member with its own initial weights, the same on every rank."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(game_seeds(1, self.run.args.seed, policy, index, generation, 0)[0]))
            member = self._make_member(policy, index)
        if isinstance(member.optimizer, Muon) and ranks._siblings and not ranks.apart():
            member.optimizer._team = ranks.rank(), ranks.size(), ranks.total
        return member

    def overwrite(self, member: Member, source: Member) -> None:
        """Give a member another's weights, optimiser state and scores. It keeps its name, counters and history."""
        own = {"iterations": member.iterations, "timesteps": member.timesteps, "notes": member.notes}
        member.load_state_dict(source.state_dict() | own)
        member.experience.clear()  # made with weights that it no longer has

    def take_turns(self) -> None:
        """Each learner takes up its next member. Members go in shuffled rounds, so none starves."""
        for turns, members in zip(self._turns, self.members, strict=True):
            if len({index % self.abreast for index in turns}) < self.abreast:
                turns[:] = ranks.share(self.run.rng.permutation(len(members)).tolist())
        self._line_ups = [[] for _ in range(self.abreast)]
        for rank, line_up in enumerate(self._line_ups):
            for turns in self._turns:
                line_up.append([index for index in turns if index % self.abreast == rank][-1])
                turns.remove(line_up[-1])
        self.current = self._line_ups[ranks.rank() % self.abreast]

    def gather_learners(self, timesteps: int) -> None:
        """Count the other line-ups' iterations too, and bring the leading rank what they have learnt and logged."""
        if self.abreast == 1:
            return
        self.run._relay.deliver()
        states = ranks.collect([member.state_dict() for member in self.learners])
        for line_up, saved in zip(self.line_ups[1:], states[1:], strict=False):
            for member, state in zip(line_up, saved, strict=True):
                member.load_state_dict(state)
        for _ in range(self.abreast - 1):
            self.run.advance(timesteps)

    def count_iteration(self, learners: list[Member], timesteps: int) -> None:
        for member in learners:
            self.run.require_finite(member.agent.is_finite())
            member.iterations += 1
            member.timesteps += timesteps

    def is_unsaved(self, member: Member) -> bool:
        """Whether the pool lacks the member's present weights. Only the leading rank has a pool."""
        history = self.run.pool.history(member.policy, member.index)
        if not self.run.leads or (history and history[-1].iteration == self.run.iteration):
            return False
        if not (history and (newest := self.run.pool.get(history[-1]))):
            return True
        return not all(map(torch.equal, newest["weights"].values(), member.player.state_dict().values()))

    def snapshot(self, member: Member) -> None:
        if self.is_unsaved(member):
            snapshot_id = SnapshotId(member.policy, member.index, self.run.iteration)
            self.run.pool.add(snapshot_id, member.player.snapshot(**self.run.origin))

    def snapshot_all(self) -> None:
        for member in self.everyone:
            self.run.require_finite(member.agent.is_finite())  # the run may have stopped in the middle of an update
        for member in self.everyone:
            if member.index < self.ranked:
                self.snapshot(member)

    def fill_pool(self) -> None:
        """Save whoever has no snapshot: at the start, or once all its files have been lost."""
        for member in self.everyone:
            if not self.run.pool.history(member.policy, member.index):
                self.snapshot(member)

    def sample_history(self, count: int) -> list[Agent]:
        """Up to `count` agents, drawn evenly from the whole pool."""
        run, ids = self.run, self.run.pool.ids()
        snapshots = [run.pool.get(ids[index]) for index in run.rng.permutation(len(ids))[:count]]
        return [agent_from_snapshot(found, run.args.network).to(run.args.device) for found in snapshots if found]

    def state_dict(self) -> dict[str, Any]:
        kept = set(self.run.pool.ids())
        for member in self.everyone:  # scores against thinned snapshots would pile up
            member.curriculum.record = {key: tally for key, tally in member.curriculum.record.items() if key in kept}
        members = [member.state_dict() for member in self.everyone]
        return {"members": members, "current": self.current, "turns": self._turns, "line_ups": self._line_ups}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for member, saved in zip(self.everyone, state["members"], strict=True):
            member.load_state_dict(saved)
        self.current, self._turns = state["current"], state["turns"]
        if self.current and self.abreast > 1:
            self._line_ups = state.get("line_ups", [])
            if len(self._line_ups) != self.abreast:  # it was saved by another number of processes
                self._line_ups = [[rank] * len(self.members) for rank in range(self.abreast)]
            self.current = self._line_ups[ranks.rank()]
