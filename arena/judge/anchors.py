"""Fixed players that need no training, to measure trained ones against, and what a game against each costs."""

from collections.abc import Callable
from functools import partial

import numpy as np

from arena.games import Games, GameSpec, Where
from arena.games.adapters.copies import obstacle_to_a_tree, obstacle_to_search
from arena.games.spec import FEW_CHOICES
from arena.games.traits import is_open_by_guess
from arena.judge.measure import Measure
from arena.play.players import Player, RandomPlayer

RETRACED_MOVE = 50  # timesteps
IN_WORLDS, DEAREST_GAME = 20, 800  # simulations, and timesteps; a dearer anchor would get too few games to tell


class Habit:
    """Always the same action, or the nearest to it that is legal: always fold, always call, always rock."""

    deterministic = True

    def __init__(self, action: int) -> None:
        self.action = action

    def act(self, games: Games, where: Where) -> np.ndarray:
        masks = games.mask[where]
        return np.where(masks, np.abs(np.arange(masks.shape[1]) - self.action), np.inf).argmin(1)[:, None]


def simple_makers(spec: GameSpec, seed: int) -> dict[str, Callable[[], Player]]:
    """How to make random play, and where a mixed strategy matters, the habits that punish a lopsided one."""
    makers: dict[str, Callable[[], Player]] = {"random": partial(RandomPlayer, seed)}
    if Measure.of(spec).worst_case and spec.layout.discrete and spec.layout.choices <= FEW_CHOICES:
        makers |= {f"always {action}": partial(Habit, action) for action in range(spec.layout.choices)}
    return makers


def simple_players(spec: GameSpec, seed: int) -> dict[str, Player]:
    return {name: make() for name, make in simple_makers(spec, seed).items()}


def usual_rounds(spec: GameSpec) -> int:
    """Of a match against a simple player that a run plays only once."""
    return int(np.clip((12_000 if spec.fast else 1500) // spec.typical_length, 4, 256))


def usual_search(spec: GameSpec) -> int:
    """The simulations of a plain search that a run can afford to meet; 0 where search cannot play."""
    if not spec.competitive or obstacle_to_search(spec):
        return 0
    if obstacle_to_a_tree(spec):  # plain search never bluffs, so it is no yardstick of that
        is_cheap = spec.redeals and spec.turn_based and search_cost(spec, IN_WORLDS) <= DEAREST_GAME
        return IN_WORLDS if is_cheap and not spec.bluffs else 0
    if spec.compiled:
        return 100
    return 50 if spec.open_spiel or spec.typical_length < 16 else 10


def search_cost(spec: GameSpec, simulations: int, trusts_guesses: bool = False) -> float:
    """Of one game against plain search, in timesteps of training. It is a count, so that every machine agrees."""
    length = spec.typical_length
    simulation = length / 2 + 10  # in moves: a rollout from mid-game, and a copy
    moves_in_a_timestep = 300 if spec.compiled else 10 if spec.small_tree else 40 if spec.open_spiel else 3
    if obstacle_to_a_tree(spec):  # whose tree is then in Python
        moves_in_a_timestep = 10 if spec.open_spiel else 3
    # Retracing a move takes copies in Python, of compiled rules too.
    retracing = RETRACED_MOVE * (is_open_by_guess(spec) and spec.compiled and not trusts_guesses)
    return length + length / 2 * (simulations * simulation / moves_in_a_timestep + retracing)
