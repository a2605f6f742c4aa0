"""examples/dice_race.py as compiled rules: three seats, chance and a vector of returns."""

import numpy as np
from gymnasium import spaces

from arena.games import rules
from arena.games.rules import Rules, implements, random_below

STATE = rules.state_type(
    __file__, [("runners", np.int8, (3, 3)), ("die", np.int8), ("safe", np.int8), ("returns", np.float32, (3,))]
)


@implements(rules.start, STATE)
def start(state):
    state.runners[:] = 0
    state.die = 1 + random_below(state, 6)


@implements(rules.play, STATE)
def play(state, action):
    own = state.runners[state.mover]
    own[action % 3] = target = min(own[action % 3] + state.die, 14)
    for seat in range(3):
        runners, count = state.runners[seat], 0
        for runner in range(3):
            count += runners[runner] == target
        for runner in range(3):
            if seat != state.mover and runners[runner] == target < 14 and count < state.safe:
                runners[runner] = 0
        for runner in (0, 1, 0):
            if runners[runner] > runners[runner + 1]:
                runners[runner], runners[runner + 1] = runners[runner + 1], runners[runner]
    if own[0] == 14:
        state.over = True
        state.returns[:] = -0.5
        state.returns[state.mover] = 1
    state.mover, state.die = (state.mover + 1) % 3, 1 + random_below(state, 6)


@implements(rules.allow, STATE)
def allow(state, mask):
    for action in range(len(mask)):
        mask[action] = state.runners[state.mover, action % 3] < 14


@implements(rules.observe, STATE)
def observe(state, seat, out):
    for place in range(9):
        out[place] = state.runners[(seat + place // 3) % 3, place % 3]
    out[9] = state.die


def make(safe=2, actions=3):
    blank = np.zeros(1, STATE)
    blank["safe"] = safe
    space = spaces.Box(0, 14, (10,), np.float32)
    return Rules(blank, ["red", "green", "blue"], space, actions, traits={"perfect_information": True})
