"""A seat's decision in any batch of games, as a source of worlds takes it."""

from typing import Any

import numpy as np

from arena.games.adapters.copies import Position
from arena.games.adapters.open_spiel import OpenSpiel
from arena.games.adapters.sources import make_adapter
from arena.games.spec import GameSpec
from arena.games.stepping.batch import Games
from arena.games.worlds.base import Moment


class Moments:
    def __init__(self, spec: GameSpec) -> None:
        self.spec = spec
        self._game: Any = None

    def of(self, games: Games, game: int, seat: int) -> Moment:
        position = self.position(games.positions(np.array([game])))
        return Moment(position, int(seat), games.past(game, seat), games.opening(game))

    def position(self, roots: Any) -> Position:
        """From one compiled state, OpenSpiel state or position, as `Games.positions` gives them."""
        if isinstance(roots, np.ndarray):
            self._game = game = self._game or make_adapter(self.spec.env_id, self.spec.env_kwargs)
            game.env.take_up(roots)
            return Position(game, game.join())
        if isinstance(root := roots[0], Position):
            return root
        self._game = game = self._game or OpenSpiel(root.get_game())
        return Position(game.at(root), game.views(root))
