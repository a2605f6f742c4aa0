"""A race for three seats with a die. Each has three runners, and landing on a rival's sends it back to the start.

python ppo_selfplay.py --env-id examples/dice_race.py:DiceRace --max-seconds 180
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

SEATS, RUNNERS, HOME = 3, 3, 14


class DiceRace(AECEnv):
    # Play cannot tell a die from a hidden card, so a game with chance says for itself that nothing is hidden.
    metadata = {"name": "dice_race", "perfect_information": True}
    action_names = ["last runner", "middle runner", "first runner"]

    def __init__(self) -> None:
        super().__init__()
        self.possible_agents = ["red", "green", "blue"]
        seen = spaces.Dict(
            observation=spaces.Box(0, HOME, (SEATS * RUNNERS + 1,), np.float32),  # runners from ours on, and the die
            action_mask=spaces.Box(0, 1, (RUNNERS,), np.int8),
        )
        self.observation_spaces = dict.fromkeys(self.possible_agents, seen)
        self.action_spaces = {agent: spaces.Discrete(RUNNERS) for agent in self.possible_agents}

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self.rng = np.random.default_rng(seed)
        self.runners, self.die = [[0] * RUNNERS for _ in range(SEATS)], int(self.rng.integers(1, 7))
        self.agents = list(self.possible_agents)
        self.agent_selection = self.agents[0]
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0.0), dict.fromkeys(self.agents, 0.0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos: dict[str, Any] = {agent: {} for agent in self.agents}

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        seat = self.possible_agents.index(agent)
        places = [place for runners in self.runners[seat:] + self.runners[:seat] for place in runners]
        mask = np.array([place < HOME for place in self.runners[seat]], np.int8)
        return {"observation": np.array([*places, self.die], np.float32), "action_mask": mask}

    def step(self, action: Any) -> None:
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        seat = self.possible_agents.index(self.agent_selection)
        self.runners[seat][action] = target = min(self.runners[seat][action] + self.die, HOME)
        for other, runners in enumerate(self.runners):
            if other != seat and target < HOME and runners.count(target) == 1:  # two together are safe
                runners[runners.index(target)] = 0
            runners.sort()
        if min(self.runners[seat]) == HOME:
            self.rewards = {agent: 1.0 if agent == self.agent_selection else -0.5 for agent in self.agents}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()
        self.agent_selection, self.die = self.possible_agents[(seat + 1) % SEATS], int(self.rng.integers(1, 7))

    def view(self, agent: str) -> str:
        rows = [f"{name:6}{runners}" for name, runners in zip(self.possible_agents, self.runners, strict=True)]
        return "\n".join([*rows, f"Home is {HOME}. The die shows {self.die}."])
