"""Steps a second of examples/paving.py, as a plain class and as the same game written for PettingZoo.

python -m benchmarks.plain_class
"""

import time
from random import Random
from typing import Any

import numpy as np
import tyro
from gymnasium import spaces
from pettingzoo import AECEnv

from arena.games import Host, describe, game_seeds
from arena.play.players import RandomPlayer, find
from benchmarks.common import ROOT
from examples.paving import CARTS, COLOURS, LENGTH, STREETS, Paving

MOVES = CARTS * len(COLOURS) * STREETS
GAMES = {"plain class": f"{ROOT}/examples/paving.py:Paving", "PettingZoo": f"{__file__}:PavingEnv"}


class PavingEnv(AECEnv):
    """It shares the rules, and writes its flat observation and its mask straight from the state."""

    def __init__(self, players: int = 2) -> None:
        self.metadata, self.possible_agents = (
            Paving(Random(), players).metadata,
            [f"player_{n}" for n in range(players)],
        )
        size = (CARTS + STREETS + 1) * len(COLOURS) + STREETS + players
        self._space = spaces.Dict(
            observation=spaces.Box(-np.inf, np.inf, (size,)), action_mask=spaces.MultiBinary(MOVES)
        )

    def observation_space(self, agent: str) -> spaces.Space:
        return self._space

    def action_space(self, agent: str) -> spaces.Space:
        return spaces.Discrete(MOVES)

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self.agents, self.game = list(self.possible_agents), Paving(Random(seed), len(self.possible_agents))
        self.agent_selection = self.agents[0]
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0.0), dict.fromkeys(self.agents, 0.0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos: dict[str, Any] = {agent: {} for agent in self.agents}

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        game, seat = self.game, self.possible_agents.index(agent)
        carts = [count for cart in game.carts for count in cart]
        numbers = carts + [count for street in game.streets for count in street]
        numbers += [LENGTH - sum(street) for street in game.streets] + game.unseen
        numbers += [game.points[seat] - points for points in game.points[seat:] + game.points[:seat]]
        row = np.array(numbers, np.float32)
        return {"observation": row, "action_mask": (row[: len(carts)] > 0).repeat(STREETS)}

    def step(self, action: int) -> None:
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        cart, rest = divmod(action, len(COLOURS) * STREETS)
        self.game.play((cart, COLOURS[rest // STREETS], rest % STREETS))
        if result := self.game.result():
            self.rewards = dict(zip(self.agents, result, strict=True))
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()
        self.agent_selection = self.agents[self.game.turn]

    def scores(self) -> list[int]:
        return self.game.points


def main(rounds: int = 25, steps: int = 30, size: int = 128) -> None:
    """The best of so many rounds, in turns, by the processor's time. Only `step` is timed."""
    batches = {name: Host(describe(env_id), size, 0).open(size) for name, env_id in GAMES.items()}
    best = dict.fromkeys(batches, 0.0)
    for _ in range(rounds):
        for name, games in batches.items():
            games.reset(game_seeds(size, 0))
            player, seconds = RandomPlayer(), 0.0
            for _ in range(steps):
                where = find(games.acting)
                games.actions[where] = player.act(games, where)
                began = time.process_time()
                games.step()
                seconds += time.process_time() - began
            best[name] = max(best[name], steps * size / seconds)
    for name, speed in best.items():
        print(f"{name}: {speed:,.0f} steps a second")


if __name__ == "__main__":
    tyro.cli(main)
