"""Each seat is shown a cue at its first decision, and is paid 1 for repeating it ten decisions later.

Seats move in a random order, and in between, random actions are masked. Without a memory, a seat is right by chance.

python ppo_selfplay.py --env-id examples/cue.py:Cue --max-seconds 60
"""

import random
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

CUES = 4


class Cue(AECEnv):
    metadata = {"name": "cue"}

    def __init__(self, delay: int = 10) -> None:
        super().__init__()
        self.delay, self.possible_agents = delay, ["player_0", "player_1"]
        # A number below CUES is the cue, CUES means waiting, and the last is the question.
        seen = spaces.Dict(observation=spaces.Discrete(CUES + 2), action_mask=spaces.Box(0, 1, (CUES,), np.int8))
        self.observation_spaces = dict.fromkeys(self.possible_agents, seen)
        self.action_spaces = {agent: spaces.Discrete(CUES) for agent in self.possible_agents}

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self.rng, self.agents = random.Random(seed), list(self.possible_agents)
        self.cues = {agent: self.rng.randrange(CUES) for agent in self.agents}
        self.decisions = dict.fromkeys(self.agents, 0)
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0.0), dict.fromkeys(self.agents, 0.0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos: dict[str, Any] = {agent: {} for agent in self.agents}
        self.choose_mover()

    def observe(self, agent: str) -> dict[str, Any]:
        mask, made = np.ones(CUES, np.int8), self.decisions[agent]
        if made == self.delay:
            return {"observation": CUES + 1, "action_mask": mask}
        mask[self.barred] = 0
        return {"observation": CUES if made else self.cues[agent], "action_mask": mask}

    def step(self, action: Any) -> None:
        agent = self.agent_selection
        if self.terminations[agent]:
            return self._was_dead_step(action)
        self._clear_rewards()
        self._cumulative_rewards[agent] = 0.0
        self.rewards[agent] = float(self.decisions[agent] == self.delay and action == self.cues[agent])
        self._accumulate_rewards()
        self.decisions[agent] += 1
        self.choose_mover()

    def choose_mover(self) -> None:
        if waiting := [agent for agent in self.agents if self.decisions[agent] <= self.delay]:
            self.agent_selection, self.barred = self.rng.choice(waiting), self.rng.sample(range(CUES), 2)
        else:
            self.terminations = dict.fromkeys(self.agents, True)
