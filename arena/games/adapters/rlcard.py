"""RLCard's API: `reset` and `step` give the next player and its state, and the payoffs come at the end."""

from copy import copy
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces

from arena.games.adapters.base import Adapter, Step


class RLCard(Adapter):
    """An observation is the whole state as RLCard gives it. The network sees only its "obs"."""

    api, mask_source = "RLCard", "observation['legal_actions']"

    def __init__(self, env: Any, under_way: bool = False) -> None:
        super().__init__(env)
        self.turn_based = env.num_players > 1
        self.traits["flat"] = True  # its planes are tables of cards, not boards
        self.seats = [f"player_{seat}" for seat in range(env.num_players)]
        # Hold'em carries these from one hand into the next: a dealer that is drawn only once, and the raises.
        self._fresh = {"dealer_id": env.game.dealer_id} if hasattr(env.game, "dealer_id") else {}
        self._fresh |= {"history_raise_nums": [0] * 4} if hasattr(env.game, "history_raise_nums") else {}
        # `state_shape` may have an axis more, as in bridge.
        shown = np.shape(env.get_state(0)["obs"] if under_way else env.reset()[0]["obs"])
        shapes = [shown if prod(shape) == prod(shown) else shape for shape in env.state_shape]
        self.observation_spaces = [spaces.Dict(obs=spaces.Box(-np.inf, np.inf, tuple(shape))) for shape in shapes]
        self.action_spaces = [spaces.Discrete(env.num_actions)] * env.num_players

    def reset(self, seed: int) -> Step:
        self.env.seed(seed)
        vars(self.env.game).update(self._fresh)
        return self._reached(*self.env.reset())

    def step(self, actions: dict[int, Any]) -> Step:
        (action,) = actions.values()
        return self._reached(*self.env.step(action))

    def join(self, given: dict[int, Any] | None = None) -> dict[int, Any]:
        mover = self.env.get_player_id()
        return self._reached(self.env.get_state(mover), mover).views

    def observe(self, seat: int) -> Any:
        """Several games show the mover's hand whichever seat is asked, so the seat is made the mover of a copy."""
        env = copy(self.env)
        if hasattr(env.game, "round"):
            env.game = copy(env.game)
            env.game.round = copy(env.game.round)
            env.game.round.current_player = env.game.round.current_player_id = seat
        return {"obs": env.get_state(seat)["obs"]}  # the legal actions may still be the true mover's

    def _reached(self, state: dict[str, Any], mover: int) -> Step:
        if self.env.is_over():
            return Step({}, dict(enumerate(self.env.get_payoffs())), list(range(len(self.seats))))
        mask = np.zeros(self.env.num_actions, bool)
        mask[list(state["legal_actions"])] = True
        return Step({int(mover): (state, mask)})
