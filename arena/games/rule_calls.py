"""Calling a compiled game's rules one at a time, so that a fault in them is reported at its own line."""

from typing import Any

import numpy as np
from numba.core.errors import NumbaError

from arena.errors import UserError
from arena.games.rule_checks import SLIP
from arena.games.rules import _IMPLEMENTED, NOBODY, Rules


class RuleCalls:
    def __init__(self, rules: Rules) -> None:
        self.rules, self._own = rules, _IMPLEMENTED.get(getattr(rules.blank, "dtype", None), {})  # type: ignore[arg-type]
        if not self._own or rules.blank.shape != (1,):
            raise UserError("`blank` must be one state: np.zeros(1, STATE), where STATE is what the rules implement.")
        wanted = ["start", "play", "observe"] + ["allow"] * (rules.turn_based and "legal" not in self._own)
        if missing := [name for name in wanted if name not in self._own]:
            raise UserError(f"It has no rule `{missing[0]}`. Write one under @implements(rules.{missing[0]}, STATE).")
        if "legal" in self._own and (rules.num_actions > 63 or "allow" in self._own):
            raise UserError("`legal` has bits for 63 actions, and stands in for `allow`. Implement `allow` alone.")
        self.keeps_score = "score" in self._own
        self.pays_vector = "returns" in (rules.blank.dtype.names or ())
        if self.pays_vector and rules.blank["returns"][0].shape != (len(rules.seats),):
            raise UserError(f"`returns` must hold one number for each of the {len(rules.seats)} seats.")

    def start(self, states: np.ndarray) -> None:
        states["mover"], states["winner"], states["over"] = 0, NOBODY, False
        if self.pays_vector:
            states["returns"] = 0
        self._call("start", states)

    def play(self, states: np.ndarray, action: Any) -> None:
        self._call("play", states, action)
        if not (states["over"][0] or 0 <= states["mover"][0] < len(self.rules.seats)):
            raise ValueError(f"`play` set `mover` to {states['mover'][0]}, which is no seat")

    def observe(self, states: np.ndarray, seat: int, out: np.ndarray) -> None:
        self._call("observe", states, seat, out)

    def mask(self, states: np.ndarray) -> np.ndarray:
        if "legal" in self._own:
            return (self._call("legal", states) >> np.arange(self.rules.num_actions) & 1).astype(bool)
        self._call("allow", states, mask := np.zeros(self.rules.num_actions, bool))
        return mask

    def scores(self, states: np.ndarray) -> list[float]:
        return [self._call("score", states, seat) for seat in range(len(self.rules.seats))]

    def returns(self, states: np.ndarray) -> np.ndarray:
        """By seat, so far."""
        state, sides = states[0], self.rules.sides
        if self.pays_vector:
            return state["returns"].astype(float)
        return np.where(sides == state["winner"], 1.0, -1.0) * (state["over"] and state["winner"] != NOBODY) + 0.0

    def _call(self, name: str, states: np.ndarray, *arguments: Any) -> Any:
        try:
            return self._own[name](states[0], *arguments)
        except NumbaError as error:
            slip = SLIP.search(str(error))
            raise UserError(f"numba cannot compile the rule `{name}`:\n{slip[1] if slip else error}") from None
