"""Named columns, and each seat's order."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import toy

from arena.errors import UserError
from arena.games import Host, describe, game_seeds
from arena.train import Batch, Rollout
from ppo_selfplay import estimate_advantages

GAMES = SimpleNamespace(acting=np.zeros((1, 2), bool))  # one game of two seats


def seat(number):
    return np.array([0]), np.array([number])


def record(rollout, member, step, mover, label):
    rollout.record(step, seat(mover), member, obs=np.array([label]), values=torch.zeros(1), reply=np.array([-1]))


def hand_out(rollout, **targets):
    return rollout.hand_out(*estimate_advantages(rollout, 1, 1), **targets)


def test_a_column_follows_its_decision_into_the_next_rollout_and_is_amended_there():
    member, first = SimpleNamespace(experience=[]), Rollout(2, GAMES, None)
    record(first, member, 1, 0, 10)
    first.amend(seat(0), reply=[5])
    record(first, member, 2, 0, 20)
    second = Rollout(3, GAMES, hand_out(first, bonus=np.full((3, 1, 2), 1.0)))
    second.amend(seat(0), reply=[6])
    record(second, member, 1, 0, 30)
    second.ended[1] = True
    second.amend(seat(0), reply=[7])  # a new episode, in which the seat has not moved yet
    hand_out(second, bonus=np.full((4, 1, 2), 2.0))
    batch = Batch.join(member.experience)
    assert (batch.obs.tolist(), batch.reply.tolist(), batch.bonus.tolist()) == ([10, 20, 30], [5, 6, -1], [1, 2, 2])
    assert batch[torch.tensor([2, 0])].reply.tolist() == [-1, 5]


def test_sequences_keep_each_seats_order_and_never_cross_an_episode():
    member, rollout = SimpleNamespace(experience=[]), Rollout(7, GAMES, None)
    for step, mover in enumerate([0, 1, 0, 0, 1, 0, 1], 1):
        record(rollout, member, step, mover, step)
    rollout.ended[[5, 7]] = True
    hand_out(rollout)
    cut = member.experience[0].sequences(2)
    assert sorted(row[valid].tolist() for row, valid in zip(cut.obs, cut.valid, strict=True)) == [
        [1, 3],
        [2, 5],
        [4],
        [6],
        [7],
    ]


def test_a_missing_column_is_named():
    with pytest.raises(AttributeError, match="no column 'replys' was recorded; there are obs, replies"):
        Batch(obs=torch.zeros(1), replies=torch.zeros(1)).replys  # noqa: B018


@pytest.mark.parametrize("workers", [0, 2])
def test_a_key_of_info_reaches_its_seat_on_the_last_step_too(workers):
    with Host(describe(toy("tempted")), 3, workers) as host:
        games = host.open(3, info_keys=["shaping"])
        games.reset(game_seeds(3, 0))
        for actions in ([1, 0, 1], [0, 1, 0]):
            games.actions[:, 0, 0] = actions
            games.step()
            assert games.info["shaping"][:, 0].tolist() == actions


def test_a_key_that_cannot_come_is_reported():
    with pytest.raises(UserError, match="no info to read 'shaping'"):
        Host(describe("connect_four"), 1).open(1, info_keys=["shaping"])
    games = Host(describe(toy("tempted")), 1, 0).open(1, info_keys=["shapng"])
    games.reset(game_seeds(1, 0))
    with pytest.warns(UserWarning, match="shapng"):
        games.step()
        games.step()
