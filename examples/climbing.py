"""A climbing game for three: beat the set on the table with a higher one of the same size, or pass. Go out first.

python ppo_selfplay.py --env-id examples/climbing.py:Climbing
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

RANKS, COPIES, PLAYERS = "9TJQKA", 3, 3
PASS = len(RANKS) * COPIES  # any other action is COPIES * rank + size - 1


class Climbing(AECEnv):
    metadata = {"name": "climbing", "teams": [0, 1, 2], "perfect_information": False}
    action_names = [rank * size for rank in RANKS for size in range(1, COPIES + 1)] + ["pass"]

    def __init__(self) -> None:
        super().__init__()
        self.possible_agents = ["north", "east", "west"]
        counts = spaces.Box(0, PASS, (2 * len(RANKS) + 3 + PLAYERS,), np.int8)
        seen = spaces.Dict(observation=counts, action_mask=spaces.MultiBinary(PASS + 1))
        self.observation_spaces = dict.fromkeys(self.possible_agents, seen)
        self.action_spaces = {agent: spaces.Discrete(PASS + 1) for agent in self.possible_agents}

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        dealt = np.random.default_rng(seed).permutation(PASS).reshape(PLAYERS, -1) // COPIES
        self.hands = np.array([np.bincount(hand, minlength=len(RANKS)) for hand in dealt])  # [seat, rank]
        self.rank, self.size, self.owner, self.news = -1, 0, 0, ""  # of the set on the table
        self.agents = list(self.possible_agents)
        self.agent_selection = self.agents[0]
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0.0), dict.fromkeys(self.agents, 0.0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos: dict[str, Any] = {agent: {} for agent in self.agents}

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        seat = self.possible_agents.index(agent)
        ranks, sizes = np.divmod(np.arange(PASS), COPIES)
        fits = (ranks > self.rank) & (sizes < self.hands[seat, ranks]) & ((sizes + 1 == self.size) | (not self.size))
        table, left = [self.rank + 1, self.size, (self.owner - seat) % PLAYERS], np.roll(self.hands.sum(1), -seat)
        numbers = np.concatenate([self.hands[seat], COPIES - self.hands.sum(0), table, left])
        return {"observation": numbers.astype(np.int8), "action_mask": np.append(fits, self.size > 0).astype(np.int8)}

    def step(self, action: Any) -> None:
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        seat, self.news = self.possible_agents.index(self.agent_selection), ""
        if action != PASS:
            self.rank, self.size, self.owner = int(action) // COPIES, int(action) % COPIES + 1, seat
            self.hands[seat, self.rank] -= self.size
        if not self.hands[seat].any():
            self.news = f"{self.agent_selection} has no cards left."
            self.rewards = {agent: 1.0 if agent == self.agent_selection else -0.5 for agent in self.agents}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()
        self.agent_selection = self.possible_agents[(seat + 1) % PLAYERS]
        if (seat + 1) % PLAYERS == self.owner:
            self.rank, self.size, self.news = -1, 0, f"The others have passed, so {self.agent_selection} leads."

    def redeal(self, agent: str, rng: np.random.Generator) -> None:
        """For search: the other two hands are shuffled together, and dealt again."""
        first, second = (seat for seat, name in enumerate(self.possible_agents) if name != agent)
        both = self.hands[first] + self.hands[second]
        self.hands[first] = rng.multivariate_hypergeometric(both, self.hands[first].sum())
        self.hands[second] = both - self.hands[first]

    def view(self, agent: str) -> dict[str, Any]:
        """For a person in this seat. A list is drawn as cards, and `news` goes into the list of moves."""
        hand = self.hands[self.possible_agents.index(agent)]
        return {
            "Cards left": ", ".join(
                f"{name} {n}" for name, n in zip(self.possible_agents, self.hands.sum(1), strict=True)
            ),
            "To beat": [RANKS[self.rank]] * self.size,
            "Your hand": [rank for rank, count in zip(RANKS, hand, strict=True) for _ in range(count)],
            "news": self.news,
        }
