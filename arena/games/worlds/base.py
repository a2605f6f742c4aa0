"""What every source of worlds is asked, and the simplest source: the game itself, where it hides nothing.

A world, or determinization, is a position that agrees with all that a seat has seen.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from arena.errors import UserError
from arena.games.adapters.base import Adapter, Step
from arena.games.adapters.copies import Copier, Position
from arena.games.adapters.generators import Generators
from arena.games.spec import GameSpec

Past = tuple[tuple[bytes, int], ...]  # a seat's earlier decisions in this episode: what it saw, and its action
Likely = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # from observations, masks and seats to chances
# The share of the others' moves that are taken to be random. Rivals need not play as we would. In a team, a move is a
# signal that the network trusts, and a search that doubted it would be too timid to act on it.
RANDOM_SHARE, RANDOM_SHARE_IN_A_TEAM = 0.2, 0.005


class NoWorlds(UserError):
    pass


class Moment(NamedTuple):
    """A seat's decision. `position` is the true game, which only a source of worlds may touch."""

    position: Position
    seat: int
    past: Past = ()
    opening: tuple[int, ...] = ()  # the random moves before that, of every seat; as secret as the position


class Worlds:
    """`likely` says how the other seats choose. Without it, any legal move is as likely as another."""

    def __init__(self, spec: GameSpec, likely: Likely | None = None) -> None:
        self.spec, self.layout, self.likely = spec, spec.layout, likely

    def draw(self, moment: Moment, count: int, rng: np.random.Generator, deadline: float = np.inf) -> list[Position]:
        """So many equally likely worlds, or none. One may come several times, so play only in copies of them.

        The caller holds `fresh_chance`. Another seat's view is None where the game cannot be asked for it.
        """
        raise NotImplementedError

    def chances(self, views: list[tuple[int, Any]]) -> np.ndarray:
        """[row, action]: how likely each of these seats is to make each move."""
        obs, masks, seats = self.layout.rows(views)
        chances = masks / masks.sum(1, keepdims=True)
        if self.likely and len(open_rows := np.flatnonzero(masks.sum(1) > 1)):
            share = RANDOM_SHARE if self.spec.competitive else RANDOM_SHARE_IN_A_TEAM
            chances[open_rows] *= share
            chances[open_rows] += (1 - share) * self.likely(obs[open_rows], masks[open_rows], seats[open_rows])
        return chances


class Open(Worlds):
    """A world differs from the true game only by the chance that is yet to come."""

    def draw(self, moment: Moment, count: int, rng: np.random.Generator, deadline: float = np.inf) -> list[Position]:
        if self.spec.chance and (copier := Copier(moment.position.game)).clones:
            return [Position(copier.copy(rng), moment.position.views) for _ in range(count)]
        return [moment.position] * count


@contextmanager
def fresh_chance(game: Adapter, rng: np.random.Generator) -> Iterator[None]:
    """Copies draw fresh chance from the game's generators, which are afterwards as they were."""
    with Generators(game) as generators:
        generators.reseed(int(rng.integers(2**31)))
        yield


def new_game(copier: Copier, seed: int) -> Position:
    game = copier.copy()
    return Position(game, game.reset(seed).views)


def play(spec: GameSpec, game: Adapter, moves: dict[int, int]) -> Step:
    """A step, by actions that are counted from 0."""
    return game.step({seat: move + spec.layout.actions[seat]["starts"][0] for seat, move in moves.items()})


def after_move(spec: GameSpec, world: Position, move: int) -> Position:
    """In a game of turns. The world's game is played on, not copied."""
    return Position(world.game, play(spec, world.game, dict.fromkeys(world.views, move)).views)


def legal_moves(spec: GameSpec, world: Position) -> list[int]:
    """In a game of turns."""
    return np.flatnonzero(spec.layout.rows(list(world.views.items()))[1]).tolist()


def pick(chances: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """For each row, the choice that a uniform number falls on."""
    totals = chances.cumsum(1)
    return (totals > draws[:, None] * totals[:, -1:]).argmax(1)


def evenly(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Systematic sampling: so many indices in a random order, each as often as its weight calls for, to within one."""
    totals = np.cumsum(weights, dtype=float)
    return rng.permutation(totals.searchsorted((np.arange(count) + rng.random()) / count * totals[-1], "right"))
