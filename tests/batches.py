"""Rollouts and batches made by hand."""

from types import SimpleNamespace

import numpy as np
import torch

import ppo_selfplay
from arena.train import Batch, Coefs, Member, Rollout


def one_seat(*steps):
    """A rollout from (value or None if the seat does not decide, reward, end value or None if it goes on)."""
    rollout = Rollout(len(steps), SimpleNamespace(acting=np.zeros((1, 1))), None)
    for step, (value, reward, end) in enumerate(steps, 1):
        rollout.decided[step], rollout.values[step], rollout.rewards[step] = value is not None, value or 0, reward
        rollout.ended[step], rollout.end_values[step] = end is not None, end or 0
    return rollout


def fresh_batch(agent, rows=64):
    generator = torch.Generator().manual_seed(0)
    obs = torch.randint(2, (rows, 84), generator=generator, dtype=torch.int8)
    masks = (torch.rand(rows, 7, generator=generator) < 0.5) | (torch.arange(7) == 3)
    seats = torch.arange(rows) % 2
    with torch.no_grad():
        distribution, _ = agent(obs, masks, seats)
        actions = distribution.sample()
    batch = Batch(obs=obs, masks=masks, seats=seats, actions=actions, logprobs=distribution.log_prob(actions))
    batch.advantages, batch.returns = torch.randn(2, rows, generator=generator)
    batch.watched = torch.zeros(rows, dtype=torch.bool)
    return batch


def ppo_loss(agent, batch, ent_coef, **settings):
    return ppo_selfplay.ppo_loss(ppo_selfplay.Args(**settings), Member(0, 0, agent, None), batch, Coefs(0, ent_coef))
