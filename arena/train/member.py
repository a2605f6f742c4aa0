"""One learner of a population, with all that is saved with it."""

import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from arena.games import GameSpec
from arena.nn import ActionDistribution, Agent
from arena.train.curricula import PrioritizedFictitiousSelfPlay
from arena.train.rollout import Batch, Rollout
from arena_utils import SnapshotId


@dataclass
class Coefs:
    """The weights of one update, which an extra may change."""

    learning_rate: Any  # numbers, or for a CUDA graph, tensors of one number
    entropy: Any
    policy: float = 1.0  # of the clipped surrogate and the entropy together


class Extra:
    """Something that a member does only for some games or flags. The methods are in the order of their calls."""

    def __init__(self, args: Any) -> None:
        self.args = args
        self.parts: dict[str, Any] = {}  # which become the member's, and are saved with it
        self.average: Agent | None = None  # likewise

    @staticmethod
    def settle(args: Any, game: GameSpec, members: int) -> dict[str, str]:
        """Complete and check its flags. Returns those that have no effect, and why."""
        return {}

    @staticmethod
    def is_wanted(args: Any) -> bool:
        return True

    def extend(self, agent: Agent) -> None:
        """Add modules, before any --init-from is loaded."""

    def start(self, agent: Agent) -> None:
        """The agent has its first weights, and is on its device."""

    def after_rollout(self, rollout: Rollout) -> None:
        """Called for the first learner only, since all learners share the rollout."""

    def before_update(self, member: "Member", batch: Batch, coefs: Coefs, progress: float) -> None: ...

    def loss(self, mb: Batch, distribution: ActionDistribution, coefs: Coefs) -> Tensor | float:
        return 0.0

    def after_update(self, member: "Member") -> None: ...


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
    parts: dict[str, Any] = field(default_factory=dict)  # the same for anything with a `state_dict`, such as a network
    experience: list[Batch] = field(default_factory=list)  # closed decisions, waiting for its next update
    extras: list[Extra] = field(default_factory=list)

    def __post_init__(self) -> None:
        for extra in self.extras:
            self.parts, self.average = self.parts | extra.parts, extra.average or self.average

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
            rows: np.ndarray = np.zeros((0, layout.branches + layout.dimensions), layout.action_dtype)
            obs, masks, seats, actions = self.agent.tensors(*empty, np.zeros(0, np.int64), rows)
            batch = Batch(obs=obs, masks=masks, seats=seats, actions=actions, tracks=seats, watched=seats.bool())
            batch.logprobs = batch.advantages = batch.returns = seats.float()
            batch.memories = batch.returns.view(0, self.agent.memory_size)
            if self.agent.critic:
                batch.global_states = batch.returns.view(0, self.agent.critic.global_state.size)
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
            "parts": {name: part.state_dict() for name, part in self.parts.items()},
        }

    def inherit(self, state: dict[str, Any]) -> None:
        """From the state of a member that learnt by another scheme: its counters, and the weights that fit."""
        self.iterations, self.timesteps = state["iterations"], state["timesteps"]
        self.notes = copy.deepcopy(state["notes"])
        for agent in filter(None, (self.agent, self.average)):
            agent.inherit(state["average"] or state["agent"])
        for name in self.parts.keys() & state["parts"].keys():
            if isinstance(self.parts[name], Agent):
                self.parts[name].inherit(state["parts"][name])

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.agent.load_state_dict(state["agent"])
        if self.average:
            self.average.load_state_dict(state["average"])
        self.optimizer.load_state_dict(copy.deepcopy(state["optimizer"]))  # torch's own would share the tensors
        self.curriculum.record = {SnapshotId(*map(int, row[:3])): (row[3], row[4]) for row in state["scores"].tolist()}
        self.iterations, self.timesteps = state["iterations"], state["timesteps"]
        self.notes = copy.deepcopy(state["notes"])
        for name in self.parts.keys() & state["parts"].keys():
            self.parts[name].load_state_dict(copy.deepcopy(state["parts"][name]))
