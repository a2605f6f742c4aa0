"""A four-player card game: partners sit opposite each other and try to take most of five tricks.

python ppo_selfplay.py --env-id examples/tricks.py:make
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

SUITS, RANKS, PLAYERS = "CDHS", "TJQKA", 4
CARDS = len(SUITS) * len(RANKS)


class Tricks(AECEnv):
    metadata = {"name": "tricks", "teams": [0, 1, 0, 1], "competitive": True, "perfect_information": False}
    action_names = [rank + suit for suit in SUITS for rank in RANKS]

    def __init__(self) -> None:
        super().__init__()
        self.possible_agents = [f"player_{seat}" for seat in range(PLAYERS)]
        seen = spaces.Dict(
            hand=spaces.MultiBinary(CARDS),
            trick=spaces.MultiBinary((PLAYERS - 1) * CARDS),  # by seat, clockwise from the observer
            gone=spaces.MultiBinary(CARDS),  # the policy has no memory, so the observation does its remembering
            won=spaces.MultiDiscrete([len(RANKS) + 1] * 2),  # tricks: ours, theirs
            action_mask=spaces.MultiBinary(CARDS),
        )
        self.observation_spaces = dict.fromkeys(self.possible_agents, seen)
        self.action_spaces = {agent: spaces.Discrete(CARDS) for agent in self.possible_agents}
        self.rng = np.random.default_rng()

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.holder = self.rng.permutation(CARDS) % PLAYERS  # each card's seat, or -1 once played
        self.trick: dict[int, int] = {}  # seat to card, in order of play
        self.last_trick: dict[int, int] = {}
        self.won = [0, 0]
        self.lacks = np.zeros((PLAYERS, len(SUITS)), bool)  # everyone has seen that seat fail to follow that suit
        self.agents = list(self.possible_agents)
        self.agent_selection = self.agents[self.rng.integers(PLAYERS)]
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0.0), dict.fromkeys(self.agents, 0.0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos: dict[str, Any] = {agent: {} for agent in self.agents}

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        seat = self.possible_agents.index(agent)
        hand = self.holder == seat
        following = hand & self.suit_led()
        trick = [np.arange(CARDS) == self.trick.get((seat + offset) % PLAYERS) for offset in range(1, PLAYERS)]
        return {
            "hand": hand.astype(np.int8),
            "trick": np.concatenate(trick).astype(np.int8),
            "gone": (self.holder < 0).astype(np.int8),
            "won": np.array([self.won[seat % 2], self.won[1 - seat % 2]]),
            "action_mask": (following if following.any() else hand).astype(np.int8),
        }

    def step(self, action: Any) -> None:
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        seat = self.possible_agents.index(self.agent_selection)
        self.trick[seat], self.holder[action] = int(action), -1
        if not (led := self.suit_led())[action]:
            self.lacks[seat, led.argmax() // len(RANKS)] = True
        seat = (seat + 1) % PLAYERS
        if len(self.trick) == PLAYERS:  # the highest card of the suit led wins, and its player leads
            seat = max((card, player) for player, card in self.trick.items() if led[card])[1]
            self.won[seat % 2] += 1
            self.trick, self.last_trick, self.taker = {}, self.trick, self.possible_agents[seat]
        if sum(self.won) == len(RANKS):
            winners = int(self.won[1] > self.won[0])
            self.rewards = {name: 1.0 if index % 2 == winners else -1.0 for index, name in enumerate(self.agents)}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()
        self.agent_selection = self.possible_agents[seat]

    def redeal(self, agent: str, rng: np.random.Generator) -> None:
        """For search: deal the cards that this seat cannot see again, giving none to a seat that is out of its suit."""
        hidden = np.flatnonzero((self.holder >= 0) & (self.holder != self.possible_agents.index(agent)))
        holders = np.sort(self.holder[hidden])  # so that nothing of the true deal is left
        while self.lacks[dealt := rng.permutation(holders), hidden // len(RANKS)].any():
            pass
        self.holder[hidden] = dealt

    def suit_led(self) -> np.ndarray:
        """Which cards are of the suit that opened this trick."""
        return np.arange(CARDS) // len(RANKS) == next(iter(self.trick.values()), -1) // len(RANKS)

    def view(self, agent: str) -> dict[str, Any]:
        """For a person in this seat, in `python -m arena play`. Lists and dicts are drawn as cards."""
        seat, names, agents = self.possible_agents.index(agent), self.action_names, self.possible_agents
        shown = {agents[player]: names[card] for player, card in (self.trick or self.last_trick).items()}
        is_taken = bool(self.last_trick) and not self.trick
        return {
            "Tricks": f"your team {self.won[seat % 2]}, theirs {self.won[1 - seat % 2]}",
            "Last trick" if is_taken else "Table": shown,
            "Your hand": [names[card] for card in np.flatnonzero(self.holder == seat)],
            "news": f"{self.taker} takes the trick." if is_taken else "",
        }


def make() -> Tricks:
    return Tricks()
