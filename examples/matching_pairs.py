"""Two seats turn up cards, two at a time. A pair is kept, and earns another turn. The most pairs win.

python ppo_selfplay.py --env-id examples/matching_pairs.py:MatchingPairs --max-seconds 180
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

MOST_FLIPS = 100


class MatchingPairs(AECEnv):
    metadata = {"name": "matching_pairs"}

    def __init__(self, pairs: int = 4) -> None:
        super().__init__()
        self.pairs, self.possible_agents = pairs, ["first", "second"]
        seen = spaces.Dict(
            observation=spaces.Box(0, 1, (2 * pairs * (pairs + 1) + pairs + 2,), np.float32),
            action_mask=spaces.Box(0, 1, (2 * pairs,), np.int8),
        )
        self.observation_spaces = dict.fromkeys(self.possible_agents, seen)
        self.action_spaces = {agent: spaces.Discrete(2 * pairs) for agent in self.possible_agents}

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self.cards = np.random.default_rng(seed).permutation(2 * self.pairs) // 2
        self.face_down, self.flips = np.ones(2 * self.pairs, np.int8), 0
        self.turned: int | None = None  # the first card of this turn
        self.agents = list(self.possible_agents)
        self.agent_selection, self.scores = self.agents[0], dict.fromkeys(self.agents, 0)
        # A seat observes only when it acts, so it is shown every card that was turned up since its last move began.
        self.news: dict[str, list[int]] = {agent: [] for agent in self.agents}
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0.0), dict.fromkeys(self.agents, 0.0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos: dict[str, Any] = {agent: {} for agent in self.agents}

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        shown, wanted = np.zeros((2 * self.pairs, self.pairs)), np.zeros(self.pairs)
        for place in self.news[agent]:
            shown[place, self.cards[place]] = 1
        if self.turned is not None:
            wanted[self.cards[self.turned]] = 1
        scores = [self.scores[agent] / self.pairs, self.scores[self.rival(agent)] / self.pairs]
        seen = np.concatenate([shown.ravel(), self.face_down, wanted, scores], dtype=np.float32)
        return {"observation": seen, "action_mask": self.face_down.copy()}

    def step(self, action: Any) -> None:
        agent = self.agent_selection
        if self.terminations[agent]:
            return self._was_dead_step(action)
        self.news[agent], self.face_down[action], self.flips = [action], 0, self.flips + 1
        self.news[self.rival(agent)].append(action)
        if self.turned is None:
            self.turned = action
            return
        if self.cards[action] == self.cards[self.turned]:
            self.scores[agent] += 1
        else:
            self.face_down[[action, self.turned]], self.agent_selection = 1, self.rival(agent)
        self.turned = None
        if not self.face_down.any() or self.flips >= MOST_FLIPS:
            self.rewards = {one: float(np.sign(self.scores[one] - self.scores[self.rival(one)])) for one in self.agents}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()

    def rival(self, agent: str) -> str:
        return self.possible_agents[agent == self.possible_agents[0]]

    def view(self, agent: str) -> str:
        cards = [
            chr(ord("A") + card) if place in self.news[agent] else "#" if self.face_down[place] else "."
            for place, card in enumerate(self.cards)
        ]
        return f"{' '.join(cards)}   You have {self.scores[agent]}, against {self.scores[self.rival(agent)]}."
