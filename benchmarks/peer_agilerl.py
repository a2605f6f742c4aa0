"""AgileRL's self-play DQN on PettingZoo's Connect Four: `.venv/agilerl/bin/python -m benchmarks.peer_agilerl SECONDS`.

The network, the DQN's settings, the pool of six opponents and the mirrored transitions are those of AgileRL's tutorial
for this game. Its lessons against scripted players and its population are left out, so that one learner has all the
time, and exploration fades over that time. AgileRL needs an older PettingZoo, and so an environment of its own.
"""

import json
import sys
import time
from collections import deque
from typing import Any

import numpy as np
import torch
from agilerl.algorithms import DQN
from agilerl.components.data import Transition
from agilerl.components.replay_buffer import ReplayBuffer
from gymnasium import spaces
from pettingzoo.classic import connect_four_v3

from benchmarks.referee import scores

BATCH, POOL, UPGRADES = 256, 6, 20
NETWORK = {
    "encoder_config": {"channel_size": [128], "kernel_size": [4], "stride_size": [1]},
    "head_config": {"hidden_size": [64, 64]},
}


def planes(board: np.ndarray) -> np.ndarray:
    return board.transpose(2, 0, 1)[None].astype(np.float32)


def choose(agent: Any, board: np.ndarray, legal: np.ndarray, epsilon: float = 0.0) -> int:
    return int(agent.get_action(planes(board), epsilon, legal[None])[0])


def remember(memory: Any, board: np.ndarray, move: int, reward: float, after: np.ndarray, done: bool) -> None:
    boards, afters = (np.concatenate([planes(one), planes(one[:, ::-1])]) for one in (board, after))
    moves, rewards, ends = np.array([move, 6 - move]), np.full(2, reward, np.float32), np.full(2, done)
    both = Transition(obs=boards, action=moves, reward=rewards, next_obs=afters, done=ends).to_tensordict()
    both.batch_size = [2]
    memory.add(both)


def main(seconds: float) -> dict[str, float]:
    torch.manual_seed(1)
    rng, game, memory = np.random.default_rng(1), connect_four_v3.env(), ReplayBuffer(100_000)
    view = spaces.Box(0, 1, (2, 6, 7), np.float32)
    learner = DQN(view, spaces.Discrete(7), net_config=NETWORK, batch_size=BATCH, lr=1e-4, tau=0.01, learn_step=1)
    pool: deque[Any] = deque(maxlen=POOL)
    began, moves, upgrades = time.perf_counter(), 0, 0
    while (progress := (time.perf_counter() - began) / seconds) < 1:
        if progress >= upgrades / UPGRADES:
            pool.append(learner.clone())
            upgrades += 1
        game.reset()
        opponent, own, last = pool[rng.integers(len(pool))], game.agents[rng.integers(2)], None
        for seat in game.agent_iter():
            seen, reward, done, _, _ = game.last()
            board, legal = seen["observation"], seen["action_mask"]
            if seat == own and last:
                remember(memory, *last, reward, board, done)
                if len(memory) >= BATCH:
                    learner.learn(memory.sample(BATCH))
            if done:
                game.step(None)
                continue
            move = (
                choose(learner, board, legal, max(0.1 ** (2 * progress), 0.1))
                if seat == own
                else choose(opponent, board, legal)
            )
            last = (board, move) if seat == own else last
            game.step(move)
            moves += 1
    return {"speed": moves / seconds, **scores(lambda board, legal: choose(learner, board, legal))}


if __name__ == "__main__":
    print(json.dumps(main(float(sys.argv[1]))))
