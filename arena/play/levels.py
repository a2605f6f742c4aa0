"""Weaker and stronger players from one network."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from arena.errors import UserError, did_you_mean
from arena.games import Games, GameSpec, Where
from arena.games.adapters.copies import obstacle_to_search
from arena.nn import Agent
from arena.play.players import Player, as_one, player_that


class Level(NamedTuple):
    simulations: int
    slips: float  # the share of its moves that are random


LEVELS = "easy", "medium", "hard"
WITH_SEARCH = {"easy": Level(0, 0.45), "medium": Level(0, 0.1), "hard": Level(400, 0)}
WITHOUT_SEARCH = {"easy": Level(0, 0.55), "medium": Level(0, 0.25), "hard": Level(0, 0)}


def level_of(name: str, spec: GameSpec, simulations: int | None = None, agents: Sequence[Agent] = ()) -> Level:
    """`simulations` replaces those of the hardest."""
    if name not in LEVELS:
        raise UserError(f"There is no level {name!r}.{did_you_mean(str(name), LEVELS)} Use easy, medium or hard.")
    if simulations and name != "hard":
        raise UserError(f"The level {name} plays without search. Drop the simulations, or choose hard.")
    if spec.copyable is None:  # version 0.1 did not test that, and search will
        spec = replace(spec, copyable=True)
    if simulations:
        return Level(simulations, 0)
    return (WITHOUT_SEARCH if why_no_search(spec, agents) else WITH_SEARCH)[name]


def why_no_search(spec: GameSpec, agents: Sequence[Agent]) -> str:
    return "the policy has a memory" if any(agent.core for agent in agents) else obstacle_to_search(spec)


def player_at(level: Level, agents: Sequence[Agent], spec: GameSpec, seed: int, samples: bool | None = None) -> Player:
    if level.simulations:
        from arena.search import Search, SearchPlayer

        return as_one([SearchPlayer(agent, Search(spec, level.simulations, seed=seed)) for agent in agents])
    return Slipping(player_that(agents, samples), level.slips, seed) if level.slips else player_that(agents, samples)


class Slipping:
    """A player that now and then moves at random."""

    deterministic = False

    def __init__(self, player: Player, share: float, seed: int) -> None:
        self.player, self.share, self.rng = player, share, np.random.default_rng(seed)

    def act(self, games: Games, where: Where) -> np.ndarray:
        slips = self.rng.random((len(where[0]), 1)) < self.share
        return np.where(
            slips, games.spec.layout.random_actions(games.mask[where], self.rng), self.player.act(games, where)
        )
