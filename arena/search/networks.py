"""A player's networks as a search in worlds calls them: for any seats at once, each with its own memory."""

from collections.abc import Sequence

import numpy as np
import torch

from arena.nn import Agent


class Networks:
    def __init__(self, by_seat: Sequence[Agent]) -> None:
        self._agents = list(dict.fromkeys(by_seat))
        self._of_seat = np.array([self._agents.index(agent) for agent in by_seat])
        self.memory_size, self.samples = by_seat[0].memory_size, by_seat[0].design.samples

    @torch.inference_mode()
    def __call__(
        self, obs: np.ndarray, masks: np.ndarray, seats: np.ndarray, memories: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Log-probabilities, what each seat has still to gain in the game's own units, and its next memory."""
        logits, values = np.zeros(masks.shape, np.float32), np.zeros(len(seats))
        memories = np.zeros((len(seats), self.memory_size), np.float32) if memories is None else memories.copy()
        for index in np.unique(self._of_seat[seats]):
            agent, rows = self._agents[index], np.flatnonzero(self._of_seat[seats] == index)
            distribution, value, memory = agent.step(
                *agent.tensors(obs[rows], masks[rows], seats[rows], memories[rows])
            )
            logits[rows], values[rows] = distribution.logits[:, 0].cpu(), value.cpu() / agent.spec.reward_gain
            if agent.core:
                memories[rows] = memory.cpu()
        return logits, values, memories

    def chances(self, obs: np.ndarray, masks: np.ndarray, seats: np.ndarray) -> np.ndarray:
        return np.exp(self(obs, masks, seats)[0])
