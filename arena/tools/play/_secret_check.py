"""Checking, on the very game that is being played, a guess that it hides nothing, or no move.

Copies that the person cannot tell from the true game are played beside it: some from other seeds, and one for each move
that another seat might have made unnoticed. The whole game is shown only while it looks the same in all of them.
"""

from typing import Any, NamedTuple

import numpy as np

from arena.games import Games
from arena.games.adapters.copies import Copier, Position, copy_of, obstacle_to_search
from arena.games.adapters.generators import seeded_globals
from arena.games.stepping.moments import Moments
from arena.games.traits import is_open_by_guess
from arena.games.worlds.base import after_move, legal_moves

OTHER_SEEDS = 16  # which all miss a tossed coin once in 65,000 games
FOUND = "This game may hide something, so you see only what your seat does."


class _Other(NamedTuple):
    world: Position
    turn: int | None  # at which it took another move; None if it has another seed


class SecretCheck:
    """For one game, from its reset. Call `before` and `after` around each step.

    `checks_moves` is for a game that hides things, and whose moves nothing but a guess would show.
    """

    def __init__(self, games: Games, seat: int, checks_moves: bool) -> None:
        self.spec, self.seat, self._games, self._moments = games.spec, seat, games, Moments(games.spec)
        self._rng, self._turn = np.random.default_rng(0), -1
        self._is_needed = is_open_by_guess(self.spec) or checks_moves
        self._can_copy = not obstacle_to_search(self.spec)
        self.has_secret = self._is_needed and not self._can_copy
        self.unseen: set[int] = set()  # the turns whose moves are among its secrets
        self._others: list[_Other] = []
        for seed in range(OTHER_SEEDS if is_open_by_guess(self.spec) and self._can_copy else 0):
            with seeded_globals(seed):
                game = copy_of(self._truth().game)
                self._others.append(_Other(Position(game, game.reset(seed).views), None))
        self.after()

    @property
    def is_in_doubt(self) -> bool:
        """Whether a move has not shown yet, though it may by the person's next turn."""
        return any(other.turn is not None for other in self._others)

    def before(self) -> None:
        """The step's action has been filled in."""
        self._turn += 1
        mover = int(self._games.acting[0].argmax())
        if not (self._is_needed and self._can_copy):
            self.unseen |= {self._turn} if self._is_needed and mover != self.seat else set()
            return
        action, truth = int(self._games.actions[0, mover, 0]), self._truth()
        self._others = [_Other(self._played(world, action), turn) for world, turn in self._others]
        if mover != self.seat:
            seed, legal = int(self._rng.integers(2**31)), np.flatnonzero(self._games.mask[0, mover]).tolist()
            worlds = {move: self._played(Position(copy_of(truth.game), truth.views), move, seed) for move in legal}
            look, contents = self._look(worlds[action]), Copier(worlds[action].game).contents()
            alike = [world for move, world in worlds.items() if move != action and self._look(world) == look]
            self._others += [_Other(one, self._turn) for one in alike if Copier(one.game).contents() != contents]

    def after(self) -> None:
        if self._games.done[0]:  # all that was open at the person's last turn may be shown
            self._others = []
        if self._others:
            truth = self._truth()
            look, contents = self._look(truth), Copier(copy_of(truth.game)).contents()
            self._others = [one for one in self._others if one.turn is None or self._look(one.world) == look]
            reseeded = (world for world, turn in self._others if turn is None)
            self.has_secret = self.has_secret or any(
                self._look(world) != look
                or (Copier(world.game).contents() != contents and self._shows_otherwise(world))
                for world in reseeded
            )
            if self.is_in_doubt and self.seat in truth.views:
                self.unseen |= {turn for _, turn in self._others if turn is not None}
                self.has_secret, self._others = True, []
            self._others = [one for one in self._others if one.turn is not None or not self.has_secret]
        self._games.shows_all = self.spec.may_show_all and not (self.has_secret or self.is_in_doubt)

    def _truth(self) -> Position:
        return self._moments.position(self._games.positions(np.zeros(1, int)))

    def _played(self, world: Position, action: int, seed: int | None = None) -> Position:
        """By this action, or by any where it is illegal."""
        legal = legal_moves(self.spec, world)
        move = action if action in legal else int(self._rng.choice(legal))
        with seeded_globals(int(self._rng.integers(2**31)) if seed is None else seed):
            return after_move(self.spec, world, move)

    def _look(self, world: Position) -> tuple[list[int], bytes | None]:
        """Who moves, and what the seat is shown."""
        view = world.views.get(self.seat) or (world.game.observe(self.seat) if world.views else None, None)
        return list(world.views), None if view[0] is None else self.spec.layout.seen(self.seat, view)

    def _shows_otherwise(self, world: Position) -> bool:
        return not all(map(np.array_equal, self._drawings(world), self._drawings(self._truth())))

    def _drawings(self, world: Position) -> list[Any]:
        env = world.game.env
        if self.spec.compiled:
            return [draw(env.states[0]) for draw in (env.rules.show, env.rules.draw) if draw]
        return [np.array(world.game.render())]  # a copy, since copies of a game share their canvas
