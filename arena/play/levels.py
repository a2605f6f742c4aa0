"""Weaker and stronger players from one network."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from arena.errors import UserError, did_you_mean
from arena.games import Games, GameSpec, Where
from arena.games.adapters.copies import obstacle_to_a_tree, obstacle_to_search
from arena.nn import Agent
from arena.play.players import Player, as_one, by_seat, player_that


class Level(NamedTuple):
    simulations: int
    slips: float  # the share of its moves that are random
    seconds: float = 0  # of search for each move
    insists: bool = True  # on being given the game; if not, the bare network plays without it

    @property
    def searches(self) -> bool:
        return bool(self.simulations or self.seconds)


LEVELS = "easy", "medium", "hard"
WITH_A_TREE = {"easy": Level(0, 0.45), "medium": Level(0, 0.1), "hard": Level(400, 0)}
WITHOUT = {"easy": Level(0, 0.55), "medium": Level(0, 0.25), "hard": Level(200, 0, insists=False)}


def level_of(
    name: str,
    spec: GameSpec,
    simulations: int | None = None,
    agents: Sequence[Agent] = (),
    seconds: float | None = None,
) -> Level:
    """`simulations` or `seconds` replace the search of the hardest."""
    if name not in LEVELS:
        raise UserError(f"There is no level {name!r}.{did_you_mean(str(name), LEVELS)} Use easy, medium or hard.")
    if (simulations or seconds) and name != "hard":
        raise UserError(f"The level {name} plays without search. Drop the simulations and seconds, or choose hard.")
    if spec.copyable is None:  # version 0.1 did not test that, and search will
        spec = replace(spec, copyable=True)
    if simulations or seconds:
        return Level(simulations or 0, 0, seconds or 0)
    if fits_a_tree(spec, agents):
        return WITH_A_TREE[name]
    return Level(0, 0) if name == "hard" and why_no_search(spec) else WITHOUT[name]


def fits_a_tree(spec: GameSpec, agents: Sequence[Agent]) -> bool:
    return not (obstacle_to_a_tree(spec) or any(agent.core for agent in agents))


def why_no_search(spec: GameSpec) -> str:
    """In the level hard."""
    bluffs = "it can make the player easier to exploit in a game of bluff" * (spec.bluffs and spec.turn_based)
    return obstacle_to_search(spec) or bluffs


def player_at(level: Level, agents: Sequence[Agent], spec: GameSpec, seed: int, samples: bool | None = None) -> Player:
    if not level.searches:
        player = player_that(agents, samples)
        return Slipping(player, level.slips, seed) if level.slips else player
    from arena.search import Search, SearchPlayer
    from arena.search.budget import Budget
    from arena.search.thinking import Thinker, ThinkingPlayer

    if fits_a_tree(spec, agents):
        searches = [Search(spec, level.simulations, seed=seed, seconds=level.seconds) for _ in agents]
        return as_one(list(map(SearchPlayer, agents, searches)))
    thinker = Thinker(spec, by_seat(agents), Budget(level.simulations, level.seconds), seed)
    return ThinkingPlayer(thinker, by_seat(agents))


class Slipping:
    """A player that now and then moves at random."""

    deterministic = False

    def __init__(self, player: Player, share: float, seed: int) -> None:
        self.player, self.share, self.rng = player, share, np.random.default_rng(seed)

    def act(self, games: Games, where: Where) -> np.ndarray:
        slips = self.rng.random((len(where[0]), 1)) < self.share
        at_random = games.spec.layout.random_actions(games.mask[where], self.rng)
        return np.where(slips, at_random, self.player.act(games, where))
