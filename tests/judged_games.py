"""Games and players whose right verdicts are known."""

import time

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

LAST_LOSES = False
DECLARED = {}


class Table(AECEnv):
    """Seats move in turn until `play` returns their rewards."""

    metadata, seats, moves, sights = {"name": "table"} | DECLARED, 2, 2, 8

    def __init__(self):
        self.possible_agents = [f"seat_{n}" for n in range(self.seats)]

    def observation_space(self, agent):
        return spaces.Discrete(self.sights)

    def action_space(self, agent):
        return spaces.Discrete(self.moves)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.made = self.possible_agents[:], "seat_0", []
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}
        self.cards = np.random.default_rng(seed).permutation(self.seats + 1).tolist()

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        self.made.append(int(action))
        if (paid := self.play()) is not None:
            self.rewards = dict(zip(self.agents, map(float, paid), strict=True))
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()
        self.agent_selection = self.possible_agents[len(self.made) % self.seats]


class Heap(Table):
    """Take one or two of seven."""

    def __init__(self, last_loses=None):
        super().__init__()
        self.last_loses = LAST_LOSES if last_loses is None else last_loses

    def observe(self, agent):
        return max(7 - sum(self.made) - len(self.made), 0)

    def play(self):
        if not self.observe(None):
            return [1, -1] if (len(self.made) % 2 == 1) != self.last_loses else [-1, 1]


class HighCard(Table):
    """Each of four has a secret card, and may show it by playing 1. The highest that is shown wins."""

    seats, sights = 4, 5 * 32

    def observe(self, agent):
        return self.cards[int(agent[-1])] + 5 * int("1" + "".join(map(str, self.made)), 2)

    def play(self):
        if len(self.made) == 4:
            strength = np.array(self.cards[:4]) + 10 * np.array(self.made)
            return np.where(strength == strength.max(), 3, -1)


class Odd(HighCard):
    """Whoever alone differs from the rest wins."""

    def play(self):
        if len(self.made) == 4:
            return [3 if self.made.count(move) == 1 else -1 for move in self.made] if sum(self.made) % 2 else [0] * 4


class Fist(Table):
    """The second seat guesses which fist the first has closed."""

    def observe(self, agent):
        return len(self.made)

    def play(self):
        if len(self.made) == 2:
            return [-1, 1] if self.made[0] == self.made[1] else [1, -1]


class Errands(ParallelEnv):
    """One role is paid for repeating the cue, and the other for the opposite."""

    metadata, possible_agents = {"name": "errands", "teams": [0, 1]}, ["echo", "contrary"]

    def observation_space(self, agent):
        return spaces.Discrete(2)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents, self.cue = self.possible_agents[:], int(np.random.default_rng(seed).integers(2))
        return dict.fromkeys(self.agents, self.cue), {agent: {} for agent in self.agents}

    def step(self, actions):
        both, self.agents = self.agents, []
        lead = float(actions["echo"] == self.cue) - float(actions["contrary"] != self.cue)
        ended, cut = dict.fromkeys(both, True), dict.fromkeys(both, False)
        return dict.fromkeys(both, 0), {"echo": lead, "contrary": -lead}, ended, cut, {agent: {} for agent in both}


def zero(observation):
    return 0


def one(observation):
    return 1


def slow(observation):
    time.sleep(0.02)
    return 0
