"""Compiled rules with a slip that random play does not reach. From the third turn, any move but 1 loses."""

import numpy as np
from gymnasium import spaces
from numba import njit

from arena.games import rules

SLIPS = ["none", "rule", "helper", "mover", "observe"]
LAST = 9
STATE = rules.state_type(__file__, [("turn", np.int64), ("slip", np.int8), ("tally", np.int8, (2,)), ("pad", np.int64)])


@njit(cache=True)
def count(tally, seat):
    tally[seat] += 1  # slip: helper


@njit("void(int8[:], int64)", cache=True)  # compiled at once, and so without checks
def count_through(tally, seat):
    count(tally, seat)


@rules.implements(rules.start, STATE)
def start(state):
    state.turn = 0


@rules.implements(rules.play, STATE)
def play(state, action):
    state.turn, state.mover = state.turn + 1, 1 - state.mover
    if (state.turn > 2 and action != 1) or state.turn > LAST:
        state.over, state.winner = True, state.mover
    elif state.turn == LAST and state.slip == 1:
        state.tally[state.mover + 1] = 1  # slip: rule
    elif state.turn == LAST and state.slip == 2:
        count_through(state.tally[:], state.mover + 1)
    elif state.turn == LAST and state.slip == 3:
        state.mover = 2


@rules.implements(rules.legal, STATE)
def legal(state):
    return 255


@rules.implements(rules.observe, STATE)
def observe(state, seat, out):
    out[state.turn + 2 * (state.turn == LAST and state.slip == 4)] = 1  # slip: observe


def make(slip="none"):
    blank = np.zeros(1, STATE)
    blank["slip"] = SLIPS.index(slip)
    traits = {"perfect_information": True, "chance": False}
    return rules.Rules(blank, ["a", "b"], spaces.Box(0, 1, (LAST + 2,), np.float32), 8, traits=traits)
