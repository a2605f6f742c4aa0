"""Compiled rules: the first seat picks a door, and is paid for it only after the second has passed twenty times."""

import numpy as np
from gymnasium import spaces

from arena.games import rules
from arena.games.rules import Rules, implements

STATE = rules.state_type(__file__, [("moves", np.int8), ("door", np.int8)])


@implements(rules.start, STATE)
def start(state):
    state.moves = 0


@implements(rules.play, STATE)
def play(state, action):
    if state.moves == 0:
        state.door = action
    state.moves, state.mover = state.moves + 1, 1
    if state.moves == 21:
        state.over, state.winner = True, int(state.door != 2)


@implements(rules.allow, STATE)
def allow(state, mask):
    mask[:] = True


@implements(rules.observe, STATE)
def observe(state, seat, out):
    out[state.moves] = 1


def make():
    return Rules(np.zeros(1, STATE), ["first", "second"], spaces.Box(0, 1, (22,), np.float32), 4)
