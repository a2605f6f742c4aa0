"""A drafting game with a bag, as compiled rules and in Python. Five dishes of four tiles are dealt in each of 4 rounds.

A move takes a dish, and scores its tiles of one colour. The rules draw from counts, or from a list, or shuffle first.
"""

import random

import numpy as np
from gymnasium import spaces
from numba import njit
from pettingzoo import AECEnv

from arena.games import rules

DISHES, COLOURS, EACH, TILES = 5, 5, 16, 80
WAYS = ["counts", "list", "shuffled"]
FIELDS = [("dishes", np.int8, (DISHES, COLOURS)), ("bag", np.int8, (TILES,)), ("counts", np.int8, (COLOURS,))]
FIELDS += [("points", np.int16, (2,)), ("left", np.int16), ("way", np.int8), ("bonus", np.int8)]
STATE = rules.state_type(__file__, FIELDS)
SPACE = spaces.Box(0, 99, (DISHES * COLOURS + 3,), np.float32)


@njit(cache=True)
def draw(state):
    place = state.left - 1 if state.way == 2 else rules.random_below(state, state.left)
    colour = np.searchsorted(state.counts.cumsum(), place, side="right") if state.way == 0 else state.bag[place]
    state.left -= 1
    state.counts[colour] -= 1
    if state.way == 1:
        state.bag[place] = state.bag[state.left]
    return colour


@njit(cache=True)
def deal(state):
    for tile in range(4 * DISHES):
        state.dishes[tile // 4, draw(state)] += 1


@rules.implements(rules.start, STATE)
def start(state):
    state.dishes[:], state.points[:], state.counts[:], state.left = 0, 0, EACH, TILES
    for place in range(TILES):
        state.bag[place] = place % COLOURS
    for place in range(TILES - 1 if state.way == 2 else 0, 0, -1):
        other = rules.random_below(state, place + 1)
        state.bag[place], state.bag[other] = state.bag[other], state.bag[place]
    deal(state)


@rules.implements(rules.play, STATE)
def play(state, action):
    before = np.zeros(1, STATE)  # as rules do to try a move
    before[0] = state
    taken = before[0].dishes[action // COLOURS, action % COLOURS]
    state.points[state.mover] += taken + state.bonus * (taken == 3)
    state.dishes[action // COLOURS], state.mover = 0, 1 - state.mover
    if not state.dishes.any() and state.left:
        deal(state)
    elif not state.dishes.any():
        state.over, state.winner = True, int(state.points[1] >= state.points[0])


@rules.implements(rules.allow, STATE)
def allow(state, mask):
    for action in range(len(mask)):
        mask[action] = state.dishes[action // COLOURS, action % COLOURS] > 0


@rules.implements(rules.observe, STATE)
def observe(state, seat, out):
    for place in range(DISHES * COLOURS):
        out[place] = state.dishes[place // COLOURS, place % COLOURS]
    out[-3], out[-2], out[-1] = state.points[seat], state.points[1 - seat], state.left


@rules.implements(rules.score, STATE)
def score(state, seat):
    return state.points[seat]


def reshuffle(state, seat, rng):
    state.bag[: state.left] = rng.permutation(np.sort(state.bag[: state.left]))


def make(way="counts", bonus=0, redeals=False, field="points", **traits):
    blank = np.zeros(1, STATE)
    blank["way"], blank["bonus"] = WAYS.index(way), bonus
    extras = {
        "show": lambda state: f"{state.left} left, {getattr(state, field)}",
        "redeal": reshuffle if redeals else None,
    }
    return rules.Rules(blank, ["a", "b"], SPACE, DISHES * COLOURS, traits=traits, **extras)


class Dishes(AECEnv):
    """With `first_is_double`, the first dish scores twice. `orders` are exchanges of dishes to declare."""

    possible_agents = ["a", "b"]

    def __init__(self, orders=(), moved=None, first_is_double=False):
        def exchange(order):
            places = np.arange(DISHES * COLOURS).reshape(DISHES, COLOURS)
            actions = places[np.argsort(moved or order)].ravel()
            return lambda row: np.r_[row[places[order].ravel()], row[-3:]], actions

        self.metadata, self.first_is_double = {"symmetries": list(map(exchange, orders))}, first_is_double

    def observation_space(self, agent):
        return spaces.Dict(observation=SPACE, action_mask=spaces.MultiBinary(DISHES * COLOURS))

    def action_space(self, agent):
        return spaces.Discrete(DISHES * COLOURS)

    def reset(self, seed=None, options=None):
        self.bag, self.points = random.Random(seed).sample(list(range(COLOURS)) * EACH, TILES), [0, 0]
        self.agents, self.agent_selection, self.infos = ["a", "b"], "a", {"a": {}, "b": {}}
        self.rewards, self._cumulative_rewards = {"a": 0, "b": 0}, {"a": 0, "b": 0}
        self.terminations, self.truncations = {"a": False, "b": False}, {"a": False, "b": False}
        self.deal()

    def deal(self):
        self.dishes = np.array([np.bincount([self.bag.pop() for _ in range(4)], None, COLOURS) for _ in range(DISHES)])

    def observe(self, agent):
        row = np.array([*self.dishes.flat, *self.points[:: 1 if agent == "a" else -1], len(self.bag)], np.float32)
        return {"observation": row, "action_mask": (self.dishes.ravel() > 0).astype(np.int8)}

    def step(self, action):
        if self.terminations[mover := self.agent_selection]:
            return self._was_dead_step(action)
        self.points[mover == "b"] += self.dishes.flat[action] * (1 + (self.first_is_double and action < COLOURS))
        self.dishes[action // COLOURS], self.agent_selection = 0, "b" if mover == "a" else "a"
        if not self.dishes.any() and self.bag:
            self.deal()
        elif not self.dishes.any():
            won = 1 if self.points[0] > self.points[1] else -1
            self.rewards, self.terminations = {"a": won, "b": -won}, {"a": True, "b": True}
            self._accumulate_rewards()
