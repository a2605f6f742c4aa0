"""Calling a compiled game's rules one at a time, so that a fault in them is reported at its own line."""

import linecache
import re
from pathlib import Path
from typing import Any

import numpy as np
from numba.core.errors import NumbaError

from arena.errors import UserError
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

    def returns(self, states: np.ndarray) -> np.ndarray:
        """By seat, so far."""
        state, sides = states[0], self.rules.sides
        if self.pays_vector:
            return state["returns"].astype(float)
        return np.where(sides == state["winner"], 1.0, -1.0) * (state["over"] and state["winner"] != NOBODY) + 0.0

    def _call(self, name: str, states: np.ndarray, *arguments: Any) -> Any:
        rule = self._own[name]
        try:
            return rule(states[0], *arguments)
        except NumbaError as error:
            raise UserError(_at_their_line(name, rule.py_func.__code__, str(error))) from None
        except KeyError as error:  # which is how numba meets a field that the state lacks
            if rule.signatures:
                raise
            raise UserError(_no_such_field(name, rule.py_func.__code__, error.args[0])) from None


def _at_their_line(name: str, code: Any, message: str) -> str:
    """numba's report runs to pages. Keep its cause, and the innermost place that it names in the game's folder."""
    message = re.sub(r"\x1b\[[0-9;]*m", "", message)
    places = [(Path(file).resolve(), int(line)) for file, line in re.findall(r'File "(.+?)", line (\d+)', message)]
    own = Path(code.co_filename).resolve()
    path, line = next((one for one in places if one[0].parent == own.parent), (own, code.co_firstlineno))
    lines = [one.strip() for one in message.splitlines() if one.strip() and not one.startswith("Failed in ")]
    cause = " ".join(lines[:2] if lines[0].endswith(":") else lines[:1])
    return _report(name, path, line, cause)


def _no_such_field(name: str, code: Any, field: str) -> str:
    path = Path(code.co_filename)
    uses = (n for n, text in enumerate(linecache.getlines(str(path)), 1) if re.search(rf"\.{field}\b", text))
    return _report(name, path, next(uses, code.co_firstlineno), f"The state has no field `{field}`.")


def _report(name: str, path: Path, line: int, cause: str) -> str:
    source = linecache.getline(str(path), line).strip()
    return f'numba cannot compile the rule `{name}`:\n  File "{path}", line {line}\n    {source}\n{cause[:300]}'
