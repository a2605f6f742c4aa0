"""One curriculum for games in four worker processes: REINFORCE on rock-paper-scissors.

The workers draw opponents' ids and send results. Every network stays in this process, which moves for both seats.
"""

from functools import partial
from typing import Any

import gymnasium
import numpy as np
import torch

from arena.train import PrioritizedFictitiousSelfPlay, SharedCurriculum, with_opponents

WORKERS, ROUNDS, GAMES = 4, 5, 50  # for each worker


class RockPaperScissors(gymnasium.Env):
    """An action has both seats' moves, and the observation has their last ones. The first seat is the one paid."""

    observation_space = gymnasium.spaces.MultiDiscrete([4, 4])
    action_space = gymnasium.spaces.MultiDiscrete([3, 3])

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.rounds = 0
        return np.array([3, 3]), {}

    def step(self, action: Any) -> Any:
        self.rounds += 1
        return action, (0, 1, -1)[(action[0] - action[1]) % 3], self.rounds == ROUNDS, False, {}


def make_game(curriculum: SharedCurriculum) -> gymnasium.Env:
    return with_opponents(RockPaperScissors(), curriculum, learner=True)


def main() -> None:
    learner = torch.nn.Embedding(4, 3)  # the rival's last move to logits
    optimizer = torch.optim.Adam(learner.parameters(), lr=0.05)
    curriculum = PrioritizedFictitiousSelfPlay(seed=0)
    curriculum.add_agent(learner)
    games = gymnasium.vector.AsyncVectorEnv([partial(make_game, curriculum.shared())] * WORKERS, context="spawn")

    played = []
    for episode in range(1, GAMES + 1):
        seen, infos = games.reset()
        opponents, loss = [curriculum.get_agent(int(task)) for task in infos["task"]], torch.zeros(())
        for _ in range(ROUNDS):
            last = torch.tensor(seen)  # [game, seat]
            policy = torch.distributions.Categorical(logits=learner(last[:, 1]))
            ours = policy.sample()
            theirs = torch.stack(
                [opponent(move).argmax() for opponent, move in zip(opponents, last[:, 0], strict=True)]
            )
            seen, rewards, *_ = games.step(torch.stack([ours, theirs], 1).numpy())
            loss = loss - (policy.log_prob(ours) * torch.tensor(rewards)).mean()
        played += infos["task"].tolist()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if episode % 10 == 0 and episode < GAMES:
            curriculum.add_agent(learner)
    games.close()

    print("Games played against each past self:", np.bincount(played, minlength=len(curriculum)).tolist())
    print("Results that the curriculum has:    ", [curriculum.games[task] for task in range(len(curriculum))])
    print("Score against each:", curriculum.winrates().round(2))


if __name__ == "__main__":
    main()
