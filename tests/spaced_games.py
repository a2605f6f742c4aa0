"""One-step games with unusual spaces. Each checks that its action lies in its space, and that its mask allows it."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, OneOf, Tuple


class Cued(gym.Env):
    """It shows a cue of 0, 1 or 2."""

    observation_space = Discrete(3)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(3))
        return self.cue, {"action_mask": self.mask()}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.cue, float(self.pay(action)), True, False, {}

    def but_next(self):
        return (np.arange(3) != (self.cue + 1) % 3).astype(np.int8)


class Nested(Cued):
    action_space = Dict(
        aim=Box(0, 2, (1,)),
        orders=Tuple([Discrete(3, start=1), Dict(lamps=MultiBinary(2), steps=Box(-3, 3, (2,), np.int64))]),
    )

    def mask(self):
        return {"orders": (self.but_next(), {"lamps": np.array([0, 1], np.int8)})}

    def pay(self, action):
        number, rest = action["orders"]
        assert self.but_next()[number - 1] and not rest["lamps"][0]
        return (number - 1 == self.cue) - abs(action["aim"][0] - self.cue)


class Either(Cued):
    """The cue names the option to take."""

    action_space = OneOf([Discrete(3), MultiDiscrete([2, 3]), Box(-1, 1, (2,))])

    def mask(self):
        return self.but_next() * (self.cue != 1), (np.ones(2, np.int8), self.but_next()), None

    def pay(self, action):
        option, own = action
        assert option == 2 or self.but_next()[own[1] if option else own] and (option or self.cue != 1)
        return option == self.cue


class Pairs(Cued):
    """One mask for all pairs: they must add up to an odd number."""

    action_space = MultiDiscrete([3, 4], start=[0, 1])

    def mask(self):
        return np.add.outer(range(3), range(1, 5)) % 2

    def pay(self, action):
        assert action.sum() % 2
        return action[0] == self.cue


class Ticket(Cued):
    """The last digit of a long number is the action to take."""

    observation_space, action_space = Discrete(100_000, start=-10), Discrete(10)

    def reset(self, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        self.cue = int(self.np_random.integers(100_000)) - 10
        return self.cue, {}

    def pay(self, action):
        return action == self.cue % 10


class Wide(Ticket):
    observation_space = Discrete(10_500)
    reset = Cued.reset

    def mask(self):
        return np.ones(10, np.int8)
