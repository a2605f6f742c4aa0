"""Compiled rules: two open moves and six questions, and then one seat hides a ball that the other seeks."""

import numpy as np
from gymnasium import spaces

from arena.games import rules
from arena.games.rules import Rules, implements

STATE = rules.state_type(__file__, [("moves", np.int8), ("first", np.int8, (2,)), ("ball", np.int8)])


@implements(rules.start, STATE)
def start(state):
    state.moves, state.ball = 0, -1


@implements(rules.play, STATE)
def play(state, action):
    if state.moves < 2:
        state.first[state.moves] = action
    elif state.moves < 8 and action != state.moves % 4:
        state.over, state.winner = True, 1 - state.mover
    elif state.moves == 8:
        state.ball = action
    elif state.moves == 9:
        state.over, state.winner = True, int(action == state.ball)
    state.moves, state.mover = state.moves + 1, 1 - state.mover


@implements(rules.allow, STATE)
def allow(state, mask):
    mask[:] = True


@implements(rules.observe, STATE)
def observe(state, seat, out):
    out[8 + state.moves] = 1
    for number in range(min(state.moves, 2)):
        out[4 * number + state.first[number]] = 1


def make():
    def show(state):
        return f"The ball is under {state['ball']}."

    return Rules(np.zeros(1, STATE), ["one", "two"], spaces.Box(0, 1, (19,), np.float32), 4, show=show)
