"""Where a tree may start: at the true position if the game is known to hide nothing, and else in a world."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from arena.games import Games, GameSpec, Where
from arena.games.adapters.copies import Position
from arena.games.compiled_game import CompiledGame
from arena.games.stepping.moments import Moments
from arena.games.stepping.watchdog import blame
from arena.games.traits import is_open_by_guess
from arena.games.worlds.base import Moment, fresh_chance
from arena.games.worlds.sources import Determinizer


class FairRoots:
    """For one player, which does something else `instead` where there is no world."""

    def __init__(self, spec: GameSpec, instead: str, rng: np.random.Generator) -> None:
        self.spec, self._rng = spec, rng
        self._determinizer, self._moments = Determinizer(spec, instead), Moments(spec)

    def in_games(self, games: Games, where: Where) -> tuple[Any, np.ndarray]:
        """Roots as `Games.positions` gives them, and which of these seats have one."""
        if not is_open_by_guess(self.spec):
            return games.positions(where[0]), np.ones(len(where[0]), bool)
        return self.at(self._moments.of(games, game, seat) for game, seat in zip(*where, strict=True))

    def at(self, moments: Iterable[Moment]) -> tuple[Any, np.ndarray]:
        drawn = [self._draw(one) if is_open_by_guess(self.spec) else [one.position] for one in moments]
        roots, has_one = [worlds[0] for worlds in drawn if worlds], np.array(list(map(bool, drawn)))
        if roots and self.spec.compiled and isinstance(roots[0].game.env, CompiledGame):
            return np.concatenate([root.game.env.states for root in roots]), has_one
        return roots, has_one

    def _draw(self, moment: Moment) -> list[Position]:
        with blame(self.spec.env_id, in_search=True), fresh_chance(moment.position.game, self._rng):
            return self._determinizer.draw(moment, 1, self._rng)
