"""Compiled rules for four seats with hidden cards: four tricks of a deck of sixteen, in which suit must be followed."""

import numpy as np
from gymnasium import spaces

from arena.games import rules
from arena.games.rules import Rules, implements, random_below

HANDS = ("holder", np.int8, (16,))  # a seat; or 4 on the table, or 5 once it is gone
STATE = rules.state_type(
    __file__, [HANDS, ("played", np.int8), ("best", np.int8), ("taker", np.int8), ("returns", np.float32, (4,))]
)
AXES = {
    "axes": {"suit": 4, "rank": 4},
    "move": ("suit", "rank"),
    "observation": dict.fromkeys(["hand", "table", "gone", "best"], ("suit", "rank")),
}


@implements(rules.start, STATE)
def start(state):
    state.played, state.best = 0, -1
    for card in range(16):
        other = random_below(state, card + 1)
        state.holder[card] = state.holder[other]
        state.holder[other] = card % 4


@implements(rules.play, STATE)
def play(state, card):
    if state.best < 0 or (card // 4 == state.best // 4 and card > state.best):
        state.best, state.taker = card, state.mover
    state.holder[card], state.played, state.mover = 4, state.played + 1, (state.mover + 1) % 4
    if state.played % 4 == 0:
        for seat in range(4):
            state.returns[seat] += (seat == state.taker) - 0.25
        for one in range(16):
            state.holder[one] += state.holder[one] == 4
        state.mover, state.best, state.over = state.taker, -1, state.played == 16


@implements(rules.allow, STATE)
def allow(state, mask):
    must_follow = False
    for card in range(16):
        must_follow |= state.holder[card] == state.mover and card // 4 == state.best // 4
    for card in range(16):
        mask[card] = state.holder[card] == state.mover and (not must_follow or card // 4 == state.best // 4)


@implements(rules.observe, STATE)
def observe(state, seat, out):
    for card in range(16):
        out[card], out[16 + card] = state.holder[card] == seat, state.holder[card] == 4
        out[32 + card], out[48 + card] = state.holder[card] == 5, card == state.best


def make(axes=False):
    traits = {"perfect_information": False, "forgets": False} | (AXES if axes else {})
    return Rules(np.zeros(1, STATE), list("NESW"), spaces.Box(0, 1, (64,), np.float32), 16, traits=traits)
