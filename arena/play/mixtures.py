"""A player that is one of several for each episode."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from arena.games import Games, Where
from arena.nn import Agent
from arena.play.matches import sides_of
from arena.play.players import Mixed, Player, scrambled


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

    def agents_in(self, games: Games, game: int, seat: int) -> list[Agent]:
        return self.line_ups[self.drawn(games, (np.array([game]), np.array([seat])))[0]]
