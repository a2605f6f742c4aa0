"""Kalah: a sowing game with six pits a side, whose observation is a vector. A seat may move twice running.

python ppo_selfplay.py --env-id examples/sowing.py:Sowing --max-seconds 180
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

PITS, SEEDS = 6, 4
STORE, THEIR_STORE = PITS, 2 * PITS + 1
Board = list[int]  # from the mover's side: its pits, its store, the other's pits, the other's store


def turned(board: Board) -> Board:
    """From the other side."""
    return board[PITS + 1 :] + board[: PITS + 1]


def legal_moves(board: Board) -> list[int]:
    return [pit for pit in range(PITS) if board[pit]]


def sow(board: Board, pit: int) -> tuple[Board, bool]:
    """The board after a move, still from the mover's side, and whether the mover goes again."""
    board = list(board)
    seeds, board[pit] = board[pit], 0
    for _ in range(seeds):
        pit = (pit + 1) % THEIR_STORE
        board[pit] += 1
    opposite = 2 * PITS - pit
    if pit < PITS and board[pit] == 1 and board[opposite]:  # the last seed, in an empty pit of ours, captures
        board[STORE] += 1 + board[opposite]
        board[pit] = board[opposite] = 0
    if not any(board[:PITS]) or not any(board[STORE + 1 : THEIR_STORE]):  # each keeps what is left on its side
        board = [0] * PITS + [sum(board[: STORE + 1])] + [0] * PITS + [sum(board[STORE + 1 :])]
    return board, pit == STORE


class Sowing(AECEnv):
    metadata = {"name": "sowing"}
    action_names = [str(pit + 1) for pit in range(PITS)]

    def __init__(self) -> None:
        super().__init__()
        self.possible_agents = ["south", "north"]
        seen = spaces.Dict(
            observation=spaces.Box(0, 2 * PITS * SEEDS, (2 * PITS + 2,), np.float32),
            action_mask=spaces.Box(0, 1, (PITS,), np.int8),
        )
        self.observation_spaces = dict.fromkeys(self.possible_agents, seen)
        self.action_spaces = {agent: spaces.Discrete(PITS) for agent in self.possible_agents}

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self.board = ([SEEDS] * PITS + [0]) * 2
        self.agents = list(self.possible_agents)
        self.agent_selection = self.agents[0]
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0.0), dict.fromkeys(self.agents, 0.0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos: dict[str, Any] = {agent: {} for agent in self.agents}

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        board = np.array(self.board if agent == self.agent_selection else turned(self.board), np.float32)
        return {"observation": board, "action_mask": (board[:PITS] > 0).astype(np.int8)}

    def step(self, action: Any) -> None:
        mover = self.agent_selection
        if self.terminations[mover]:
            return self._was_dead_step(action)
        other = "north" if mover == "south" else "south"
        self.board, again = sow(self.board, int(action))
        if not legal_moves(self.board):
            result = float(np.sign(self.board[STORE] - self.board[THEIR_STORE]))
            self.rewards = {mover: result, other: -result}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()
        elif not again:
            self.board, self.agent_selection = turned(self.board), other

    def view(self, agent: str) -> str:
        board = self.board if agent == self.agent_selection else turned(self.board)
        theirs, ours = ("".join(f"{seeds:3}" for seeds in row) for row in (board[-2:STORE:-1], board[:PITS]))
        stores = f"{board[THEIR_STORE]:3}{'':{3 * PITS}}{board[STORE]:3}  your store"
        return f"   {theirs}\n{stores}\n   {ours}\npit" + "".join(f"{name:>3}" for name in self.action_names)
