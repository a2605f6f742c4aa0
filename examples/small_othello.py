"""Othello on a board of 6×6. An action is a cell, and a seat that has no move is skipped.

python ppo_selfplay.py --env-id examples/small_othello.py:Othello --max-seconds 180
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

SIZE = 6
CELLS = SIZE * SIZE
Board = list[int]  # row by row: 1 for black, -1 for white and 0 for empty


def rays_from(cell: int) -> list[list[int]]:
    """The cells in each of the eight directions, nearest first."""
    row, column = divmod(cell, SIZE)
    directions = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]
    lines = [[(row + n * down, column + n * right) for n in range(1, SIZE)] for down, right in directions]
    return [[SIZE * r + c for r, c in line if 0 <= r < SIZE and 0 <= c < SIZE] for line in lines]


RAYS = [rays_from(cell) for cell in range(CELLS)]


def flips(board: Board, cell: int, colour: int) -> list[int]:
    """The discs that a disc on this empty cell would turn."""
    turned = []
    for ray in RAYS[cell]:
        for distance, other in enumerate(ray):
            if board[other] != -colour:
                if board[other] == colour:
                    turned += ray[:distance]
                break
    return turned


def legal_moves(board: Board, colour: int) -> list[int]:
    return [cell for cell in range(CELLS) if not board[cell] and flips(board, cell, colour)]


def place(board: Board, cell: int, colour: int) -> Board:
    board = list(board)
    for changed in (cell, *flips(board, cell, colour)):
        board[changed] = colour
    return board


class Othello(AECEnv):
    metadata = {"name": "small_othello"}
    action_names = [column + row for row in "123456" for column in "abcdef"]

    def __init__(self) -> None:
        super().__init__()
        self.possible_agents = ["black", "white"]
        seen = spaces.Dict(
            observation=spaces.Box(0, 1, (SIZE, SIZE, 2), np.int8),  # our discs, and theirs
            action_mask=spaces.Box(0, 1, (CELLS,), np.int8),
        )
        self.observation_spaces = dict.fromkeys(self.possible_agents, seen)
        self.action_spaces = {agent: spaces.Discrete(CELLS) for agent in self.possible_agents}

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self.board = [0] * CELLS
        self.board[15] = self.board[20] = 1
        self.board[14] = self.board[21] = -1
        self.legal = legal_moves(self.board, 1)
        self.agents = list(self.possible_agents)
        self.agent_selection = "black"
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0.0), dict.fromkeys(self.agents, 0.0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos: dict[str, Any] = {agent: {} for agent in self.agents}

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        board = np.array(self.board, np.int8).reshape(SIZE, SIZE, 1) * (1 if agent == "black" else -1)
        mask = np.zeros(CELLS, np.int8)
        mask[self.legal] = agent == self.agent_selection
        return {"observation": (board == [1, -1]).astype(np.int8), "action_mask": mask}

    def step(self, action: Any) -> None:
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        colour = 1 if self.agent_selection == "black" else -1
        self.board = place(self.board, int(action), colour)
        for mover in (-colour, colour):
            self.legal = legal_moves(self.board, mover)
            if self.legal:
                self.agent_selection = "black" if mover == 1 else "white"
                return
        result = float(np.sign(sum(self.board)))
        self.rewards = {"black": result, "white": -result}
        self.terminations = dict.fromkeys(self.agents, True)
        self._accumulate_rewards()
