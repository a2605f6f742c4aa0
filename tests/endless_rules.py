"""Compiled rules in which move 0 loses at once and move 1 leads to play that never ends."""

import numpy as np
from gymnasium import spaces

from arena.games import rules

STATE = rules.state_type(__file__, [("stuck", np.int8)])


@rules.implements(rules.start, STATE)
def start(state):
    state.stuck = 0


@rules.implements(rules.play, STATE)
def play(state, action):
    state.mover = 1 - state.mover
    state.stuck |= action
    if not state.stuck:
        state.over, state.winner = True, state.mover


@rules.implements(rules.legal, STATE)
def legal(state):
    return 3


@rules.implements(rules.observe, STATE)
def observe(state, seat, out):
    out[0] = state.stuck


def make():
    return rules.Rules(np.zeros(1, STATE), ["a", "b"], spaces.Box(0, 1, (1,), np.float32), 2)
