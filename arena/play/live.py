"""Searching from a game that somebody else's program is playing."""

import inspect
from typing import Any

import numpy as np
from pettingzoo import AECEnv

from arena.errors import UserError
from arena.games import GameSpec, describe
from arena.games.adapters.copies import Position, copy_of
from arena.games.adapters.gym import Keyed
from arena.games.adapters.masks import is_a_list
from arena.games.adapters.sources import BUILT_IN, game_name, make_built_in
from arena.games.adapters.zoo import TurnBased
from arena.games.examining.probe import examine
from arena.games.pettingzoo_api import CompiledGame
from arena.games.traits import OPENNESS, declared, flagged, with_verdicts
from arena.search import Found, Search, check_searchable
from arena.search.cache import Evaluate


class LiveSearch:
    def __init__(self, spec: GameSpec, simulations: int, seed: int | None) -> None:
        self.spec, self.simulations, self.seed = spec, simulations, seed
        self._rebuild: Any = None
        self._search: Search | None = None
        if twin := _built_in_twin(spec):
            self._rebuild = make_built_in(twin.env_id, twin.env_kwargs).rebuild
            self._search = Search(twin, simulations, seed=seed)
        elif spec.copyable is not None or spec.compiled or not (spec.turn_based and spec.layout.discrete):
            check_searchable(spec, "A policy keeps the traits that it was trained with; --init-from gives it others.")
            if spec.compiled or not flagged(spec).keys() & OPENNESS:  # a flag's word is tested on the game itself
                self._search = Search(spec, simulations, seed=seed)

    def find(self, seat: int, obs: np.ndarray, view: tuple[Any, Any], game: Any, evaluate: Evaluate) -> Found:
        """`view` is the seat's observation and mask as the game gave them, and `obs` the first as a row."""
        if self._rebuild:
            takes_seat = len(inspect.signature(self._rebuild).parameters) > 1
            roots = self._rebuild(obs, seat) if takes_seat else self._rebuild(obs)
        elif self.spec.api == Keyed.api and hasattr(game, "step") and not isinstance(game, AECEnv):
            adapter = Keyed(game, self.spec.seats, turn_based=True)
            adapter.reads_lists = is_a_list(self.spec.mask_source)
            adapter.join(seat, view)
            roots = [Position(adapter, {seat: view})]
        else:
            roots = self._roots_in(game, seat, obs)
        self._search = self._search or Search(self._examined(roots[0]), self.simulations, seed=self.seed)
        return self._search.follow(roots, evaluate)

    def forget(self) -> None:
        if self._search:
            self._search.forget()

    def _roots_in(self, game: Any, seat: int, obs: np.ndarray) -> Any:
        spec = self.spec
        game = getattr(game, "game_state", game) if spec.open_spiel else game  # as Shimmy holds it
        if hasattr(game, "current_player") and hasattr(game, "get_game"):
            self._check_turn(seat, game.current_player())
            return [game]
        if not isinstance(game, AECEnv):
            given = "" if game is None else f", not a {type(game).__name__}"
            raise UserError(
                f"Search looks ahead in copies of {spec.env_id}, so it needs the game: act(observation, agent, "
                f"game=env), with a PettingZoo AECEnv or an OpenSpiel state{given}."
            )
        adapter = TurnBased(game)
        own = declared(adapter.traits, adapter.seats, "its metadata says so")
        check_searchable(
            with_verdicts(spec, {name: own[name] for name in own.keys() & OPENNESS if not own[name].value})
        )
        adapter.reads_lists = is_a_list(spec.mask_source) or not spec.evidence
        views = adapter.join().views
        self._check_turn(seat, next(iter(views), -1))
        spec.layout.write_observation(seat, views[seat][0], shown := np.zeros_like(obs))
        if not np.array_equal(shown, obs):
            raise ValueError("The observation is not the one that the game shows now. Pass the game that gave it.")
        return game.states.copy() if isinstance(game, CompiledGame) else [Position(adapter, views)]

    def _check_turn(self, seat: int, mover: int) -> None:
        if seat != mover:
            raise ValueError(f"It is not the turn of {self.spec.seats[seat]} in the game that was passed.")

    def _examined(self, root: Any) -> GameSpec:
        """Where training may not have tested what search must know, the experiments are made now, on a copy."""
        factory = (lambda: copy_of(root.game).env) if isinstance(root, Position) else root.get_game
        found = examine(lambda **_: factory(), {}, flags=flagged(self.spec) | {"symmetric": False}).spec.encoded_like(
            self.spec
        )
        found.env_id = self.spec.env_id
        check_searchable(found)
        return found


def _built_in_twin(spec: GameSpec) -> GameSpec | None:
    """The built-in game that is the same as this one, if it can rebuild a position from an observation."""
    name = (
        game_name(spec.env_id).removeprefix("openspiel_")
        if spec.env_id.startswith(("classic/", "openspiel/"))
        else spec.env_id
    )
    kwargs = spec.env_kwargs if spec.compiled else {}
    if name not in BUILT_IN or not make_built_in(name, kwargs).rebuild:
        return None
    twin = spec if spec.compiled and spec.evidence else describe(name, kwargs)
    return twin if twin.plays_like(spec) else None
