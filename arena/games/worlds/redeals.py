"""Worlds from a game's own `redeal(agent, rng)`."""

from collections.abc import Callable

import numpy as np

from arena.errors import UserError
from arena.games.adapters.base import Adapter
from arena.games.adapters.copies import Mould, Position
from arena.games.spec import GameSpec
from arena.games.worlds.base import Moment, NoWorlds, Worlds, fresh_copy

CHANGES_THE_VIEW = "`redeal` changes what its own seat sees, or whose turn it is. Redraw only what is hidden."


class Redealt(Worlds):
    """`fault_at` says what a redeal would leave of the truth in one position, if anything."""

    def __init__(self, spec: GameSpec, fault_at: Callable[[Moment], str] = lambda moment: "") -> None:
        super().__init__(spec)
        self._fault_at = fault_at

    def draw(self, moment: Moment, count: int, rng: np.random.Generator, deadline: float = np.inf) -> list[Position]:
        mould = Mould(moment.position.game)
        worlds = [self.redealt(fresh_copy(mould, rng), moment, rng) for _ in range(count)]
        if not self.keeps_the_view(worlds[0], moment):
            raise UserError(f"Search cannot play {self.spec.env_id}: {CHANGES_THE_VIEW}")
        if fault := self._fault_at(moment):
            raise NoWorlds(f"Search cannot play this position of {self.spec.env_id}: {fault}")
        return worlds

    def redealt(self, game: Adapter, moment: Moment, rng: np.random.Generator) -> Position:
        seat, views = moment.seat, moment.position.views
        game.redeal(seat, rng)
        return Position(game, {mover: views[seat] if mover == seat else game.view_of(mover) for mover in views})

    def keeps_the_view(self, world: Position, moment: Moment) -> bool:
        seat, env = moment.seat, moment.position.game.env
        if getattr(world.game.env, "agent_selection", None) != getattr(env, "agent_selection", None):
            return False
        view = world.game.view_of(seat)
        return not view or self.layout.seen(seat, view) == self.layout.seen(seat, moment.position.views[seat])
