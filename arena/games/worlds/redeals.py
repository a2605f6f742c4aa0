"""Worlds from a game's own `redeal(agent, rng)`."""

from collections.abc import Hashable

import numpy as np

from arena.errors import UserError
from arena.games.adapters.base import Adapter
from arena.games.adapters.copies import Copier, Position
from arena.games.spec import GameSpec
from arena.games.worlds.base import Moment, NoWorlds, Worlds
from arena.games.worlds.redeal_checks import CHANGES_THE_VIEW, RedealTest, keeps_the_view, redealt

_tests: dict[Hashable, RedealTest] = {}  # by `redeal` method and arguments


class Redealt(Worlds):
    """Raises `NoWorlds` if `redeal` is at fault. Each is tested once, and then in every position that is searched."""

    def __init__(self, spec: GameSpec, game: Adapter) -> None:
        super().__init__(spec)
        name = getattr(game.redealer, "__func__", game.redealer), repr(spec.env_kwargs)
        self._test = _tests[name] = _tests.get(name) or RedealTest(spec, game)
        if self._test.fault:
            raise NoWorlds(f"Search cannot play {spec.env_id}: {self._test.fault}")

    def draw(self, moment: Moment, count: int, rng: np.random.Generator, deadline: float = np.inf) -> list[Position]:
        copier = Copier(moment.position.game)
        worlds = [redealt(copier.copy(rng), moment, rng) for _ in range(count)]
        if not keeps_the_view(self.spec, worlds[0], moment):
            raise UserError(f"Search cannot play {self.spec.env_id}: {CHANGES_THE_VIEW}")
        if fault := self._test.fault_at(moment):
            raise NoWorlds(f"Search cannot play this position of {self.spec.env_id}: {fault}")
        return worlds
