"""A player that is one of several for each episode."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from arena.games import Games, Where
from arena.nn import Agent
from arena.play.matches import sides_of
from arena.play.players import Mixed, Player, by_seat, place_of, scrambled


class Opinion(NamedTuple):
    """What a network makes of one seat's turn."""

    probs: np.ndarray
    expected: float  # the seat's whole return, in the game's own units
    memory: np.ndarray  # from before this turn


@dataclass
class Trained:
    """What a trained player's name loads. A line-up has an agent for each policy; only a mixture has several."""

    line_ups: list[list[Agent]]  # the likeliest first
    weights: Sequence[float] = ()  # of a mixture's
    seed: int = 0  # two mixtures in one game need different ones

    @property
    def agents(self) -> list[Agent]:
        return self.line_ups[0]

    def player(self, make: Callable[[list[Agent]], Player]) -> Player:
        players = list(map(make, self.line_ups))
        return Mixed(players, np.array(self.weights), self.drawn) if self.weights else players[0]

    def drawn(self, games: Games, where: Where) -> np.ndarray:
        """The line-up in each of these seats. It follows from the episode, and partners share one."""
        sides = (sides_of(games.spec)[where[1]] * games.spec.competitive).astype(np.uint64)
        draws = scrambled(scrambled(games.episodes[where[0]] ^ np.uint64(self.seed)) + sides) / 2**64
        return np.cumsum(self.weights)[:-1].searchsorted(draws, "right")

    @torch.inference_mode()
    def consider(self, games: Games, seat: int) -> Opinion:
        """In a batch's first game. Its memory stays as it was."""
        agent, where = self._agent_in(games, seat), place_of(seat)
        memory = agent.recall(games, where)
        obs, mask, seats = agent.tensors(games.obs[where], games.mask[where], where[1])
        distribution, value, _ = agent.step(obs, mask, seats, memory)
        expected = games.returns[0, seat] + value.item() / games.spec.reward_gain
        remembered = memory[0].cpu().numpy() if agent.core else np.zeros(0, np.float32)
        return Opinion(distribution.logits[0, 0].exp().cpu().numpy(), float(expected), remembered)

    @torch.inference_mode()
    def remember(self, games: Games) -> None:
        """Let any memory see each mover's turn in that game. Each seat has its own, so nothing passes between them."""
        for seat in np.flatnonzero(games.acting[0]).tolist() if self.agents[0].core else ():
            self._agent_in(games, seat).decide(games, place_of(seat))

    def _agent_in(self, games: Games, seat: int) -> Agent:
        return by_seat(self.line_ups[self.drawn(games, place_of(seat))[0]])[seat]
