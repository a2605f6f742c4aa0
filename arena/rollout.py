"""Storage for a rollout. The scripts fill it and do the arithmetic."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from arena_envs.batch import Games

from .players import Where


@dataclass
class Batch:
    """Decisions to learn from, one to a row."""

    obs: Tensor
    masks: Tensor
    seats: Tensor
    actions: Tensor
    logprobs: Tensor
    advantages: Tensor
    returns: Tensor

    def __len__(self) -> int:
        return len(self.obs)

    def __getitem__(self, rows: Tensor) -> "Batch":
        return Batch(*(column.index_select(0, rows) for column in vars(self).values()))

    @staticmethod
    def join(batches: list["Batch"]) -> "Batch":
        if len(batches) == 1:
            return batches[0]
        return Batch(*(torch.cat(columns) for columns in zip(*(vars(b).values() for b in batches), strict=True)))


@dataclass
class _Decisions:
    owner: Any  # the member that made them
    index: np.ndarray  # [3, row]: step, game and seat
    columns: list[Tensor]  # obs, masks, seats, actions, logprobs


@dataclass
class Carried:
    """Decisions that were still open when a rollout ended."""

    decisions: list[_Decisions]
    values: np.ndarray  # [game, seat]
    rewards: np.ndarray  # [game, seat]: collected since the decision


class Rollout:
    """Arrays of [step, game, seat]. Step 0 holds the decisions carried over from the rollout before."""

    def __init__(self, num_steps: int, games: Games, carried: Carried | None) -> None:
        shape = (1 + num_steps, *games.acting.shape)
        self.decided = np.zeros(shape, bool)  # a learner made a decision
        self.values = np.zeros(shape, np.float32)  # its value
        self.rewards = np.zeros(shape, np.float32)  # paid by the step, whoever moved
        self.ended = np.zeros(shape, bool)  # the step ended the seat's episode
        self.end_values = np.zeros(shape, np.float32)  # what was still to come: 0 unless it was cut short
        self._decisions = list(carried.decisions) if carried else []
        if carried:
            self.values[0], self.rewards[0] = carried.values, carried.rewards
            for decisions in carried.decisions:
                self.decided[tuple(decisions.index)] = True

    def record(self, step: int, where: Where, owner: Any, columns: list[Tensor], value: Tensor) -> None:
        """Store a member's decisions: `columns` are observations, masks, seats, actions and log-probabilities."""
        self.decided[step][where], self.values[step][where] = True, value.cpu().numpy()
        self._decisions.append(_Decisions(owner, np.array([np.full(len(where[0]), step), *where]), columns))

    def made_by(self, policy: int) -> np.ndarray:
        """Which decisions the members of one learning policy made."""
        made = np.zeros_like(self.decided)
        for decisions in self._decisions:
            made[tuple(decisions.index)] = decisions.owner.policy == policy
        return made

    def hand_out(self, advantages: np.ndarray, closed: np.ndarray) -> Carried:
        """Append each closed decision to its maker's `experience`, and return the open ones."""
        later = np.cumsum(self.rewards[::-1], 0)[::-1]  # rewards from each step to the end
        carried = Carried([], np.zeros_like(self.values[0]), np.zeros_like(self.values[0]))
        for owner in {id(decisions.owner): decisions.owner for decisions in self._decisions}.values():
            own = [decisions for decisions in self._decisions if decisions.owner is owner]
            index = np.concatenate([decisions.index for decisions in own], 1)
            at = tuple(index)
            columns = [torch.cat(column) for column in zip(*(decisions.columns for decisions in own), strict=True)]
            targets = advantages[at], advantages[at] + self.values[at]
            device = columns[0].device
            batch = Batch(
                *columns, *(torch.as_tensor(target, dtype=torch.float32, device=device) for target in targets)
            )
            owner.experience.append(batch[torch.as_tensor(np.flatnonzero(closed[at]), device=device)])

            waiting = np.flatnonzero(~closed[at])
            index = index[:, waiting]
            carried.values[index[1], index[2]] = self.values[tuple(index)]
            carried.rewards[index[1], index[2]] = later[tuple(index)]
            index[0] = 0
            rows = torch.as_tensor(waiting, device=device)
            if len(waiting):
                carried.decisions.append(_Decisions(owner, index, [column.index_select(0, rows) for column in columns]))
        return carried
