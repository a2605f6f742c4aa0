"""Games for imitation, recording and export."""

import random

import numpy as np
from gymnasium import Env, spaces
from hidden_games import Turns


class Race(Turns):
    """Each seat takes 0 or 1, twice. The larger sum wins."""

    def start(self, rng):
        pass

    def look(self, seat):
        return [len(self.moves)]

    def move(self, seat, action):
        if len(self.moves) == 4:
            lead = np.sign(sum(self.moves[::2]) - sum(self.moves[1::2]))
            return lead, -lead


class Solitaire(Env):
    """It pays the number that is taken."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.deal(), {}

    def deal(self):
        return 0

    def step(self, action):
        return 0, float(action), True, False, {}


class GlobalCoin(Solitaire):
    def deal(self):
        return random.getrandbits(1)


class StrayCoin(Solitaire):
    """Its coin never hears of the seed."""

    coins = random.Random(0)

    def deal(self):
        return self.coins.getrandbits(1)


class Seasons(Env):
    """Winter shows from step `winter`, and the year ends at step `year`, if ever."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def __init__(self, winter, year=None):
        self.winter, self.year = winter, year

    def reset(self, seed=None, options=None):
        self.day = 0
        return 0, {}

    def step(self, action):
        self.day += 1
        return int(self.day >= self.winter), 0.0, self.day == self.year, False, {}


def dresses_for_it(observation):
    return int(observation)
