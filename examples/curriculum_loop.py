"""Prioritised self-play in a training loop of your own: REINFORCE on rock-paper-scissors."""

import pettingzoo
import torch

from arena.train.curricula import PrioritizedFictitiousSelfPlay, with_opponents

learner = torch.nn.Embedding(4, 3)  # the rival's last move to logits
optimizer = torch.optim.Adam(learner.parameters(), lr=0.05)
curriculum = PrioritizedFictitiousSelfPlay(seed=0)
curriculum.add_agent(learner)
env = with_opponents(pettingzoo.make("parallel", "classic/rps"), curriculum, episodes=8)

for episode in range(1, 101):
    observations, infos = env.reset()
    task = infos["player_0"]["task"]
    opponent, loss, total = curriculum.get_agent(task), torch.zeros(()), 0
    while env.agents:
        policy = torch.distributions.Categorical(logits=learner(torch.tensor(observations["player_0"])))
        ours, theirs = policy.sample(), opponent(torch.tensor(observations["player_1"])).argmax()
        observations, rewards, *_ = env.step({"player_0": int(ours), "player_1": int(theirs)})
        loss, total = loss - policy.log_prob(ours) * rewards["player_0"], total + rewards["player_0"]
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    curriculum.update_winrate(task, 0.5 if total == 0 else total > 0)
    if episode % 20 == 0:
        curriculum.add_agent(learner)
print("Score against each past self:", curriculum.winrates().round(2))
