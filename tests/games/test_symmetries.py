"""Symmetries are checked by play before they are used, and counts reach the network as flags."""

import numpy as np
import pytest
import torch
from conftest import ROOT, board_game
from gymnasium import spaces

from arena.errors import UserError
from arena.games import Host, describe, game_seeds
from arena.games.examining.probe import examine
from arena.games.examining.symmetries import _declared
from arena.games.layout import make_layout
from arena.games.symmetries import group_of
from arena.nn import Agent, Design, features
from arena.train import Examples, ReplayBuffer


@pytest.mark.parametrize(
    ("env_id", "kwargs", "forms"),
    [
        (board_game("Ring"), {"symmetries": "turn"}, 7),
        (board_game("Ring"), {}, 1),
        (board_game("Walk"), {}, 1),
        ("classic/tictactoe", {}, 8),
        ("classic/connect_four", {}, 2),
        (f"{ROOT}/examples/small_othello.py:Othello", {}, 4),
    ],
)
def test_only_true_symmetries_are_found(env_id, kwargs, forms):
    group = group_of(describe(env_id, kwargs))
    assert (len(group.cells) if group else 1) == forms


@pytest.mark.parametrize(("declared", "cause"), [("wrong", "does not keep to its symmetry 1"), ("lossy", "rearrange")])
def test_a_false_symmetry_is_refused(declared, cause):
    with pytest.raises(UserError, match=cause):
        describe(board_game("Ring"), {"symmetries": declared})


def test_the_buffer_and_the_agent_turn_actions_with_observations():
    spec = describe(board_game("Ring"), {"symmetries": "turn"})
    games = Host(spec, 1, 0).open(1)
    games.reset(game_seeds(1, 0), (1, 1))
    obs, masks = games.obs[games.acting], games.mask[games.acting]
    buffer = ReplayBuffer(spec, 1, "cpu")
    buffer.add(Examples(obs, masks, np.zeros(1), masks.astype(np.float32), np.zeros(1)))
    batch = buffer.sample(100, np.random.default_rng(0))
    assert len(batch.obs.unique(dim=0)) == 7 and torch.equal(batch.obs, batch.policies[:, :7])
    assert torch.equal(batch.masks, batch.policies > 0)

    seen = []

    class Echo(torch.nn.Module):
        def __init__(self, *_):
            super().__init__()

        def forward(self, grid, vector):
            seen.append(vector[:, :7])
            return vector[:, :7].repeat(1, 2), vector[:, 0]

    agent, rows = Agent(spec, Design(8, 1), Echo), (torch.rand(1, 7).repeat(100, 1), torch.ones(100, 14).bool())
    turned, plain = (call(*rows, torch.zeros(100).long())[0].logits for call in (agent.turned, agent))
    torch.testing.assert_close(turned, plain)
    assert len(seen[0].unique(dim=0)) == 7


@pytest.mark.parametrize(
    ("env_id", "kwargs"),
    [
        (board_game("Ring"), {"symmetries": "turn"}),
        ("connect_four", {}),
        ("openspiel/tic_tac_toe", {}),
        (f"{ROOT}/examples/small_othello.py:Othello", {}),
    ],
)
def test_a_network_answers_every_form_of_a_position_alike_and_still_does_after_learning(env_id, kwargs):
    spec = describe(env_id, kwargs)
    agent, group = Agent(spec, Design(30, 1)), group_of(spec)
    optimizer, seats = torch.optim.Adam(agent.parameters(), 0.01), torch.zeros(8).long()
    agent.value_scale.std.fill_(1)
    for _ in range(3):
        outputs, values = agent.outputs(obs := torch.rand(8, spec.layout.observation_size), seats)
        optimizer.zero_grad(), (outputs[:, 0] + values).sum().backward(), optimizer.step()
    outputs, values = agent.outputs(obs, seats)
    assert outputs.std(1).min() > 1e-3
    for cells, actions in zip(*group, strict=True):
        torch.testing.assert_close(agent.outputs(obs[:, cells], seats), (outputs[:, actions], values))


def test_a_count_sets_the_flag_of_its_value():
    flags = features.Counts([[1, 2, 1, 3]])(torch.tensor([[9.0, 3], [9, 4], [9, 8]]))
    assert flags.tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
    assert len(describe(f"{ROOT}/examples/sowing.py:Sowing").counts) == 14


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kwargs", "forms"),
    [
        ({"orders": [[1, 0, 2, 3, 4], [1, 2, 3, 4, 0]]}, 64),  # of 120
        ({"orders": [[1, 2, 3, 4, 0]], "moved": [4, 0, 1, 2, 3]}, 1),  # the actions go round the other way
        ({"orders": [[1, 0, 2, 3, 4], [0, 1, 2, 4, 3]], "first_is_double": True}, 2),
    ],
)
def test_a_symmetry_that_changes_a_random_start_is_checked_by_its_odds(kwargs, forms):
    found = examine(f"{ROOT}/tests/bag_rules.py:Dishes", kwargs)
    group = group_of(found.spec)
    assert (len(group.cells) if group else 1) == forms
    assert ["symmetry 1 is left out" in finding for finding in found.findings] == [True] * (forms < 64)


def test_a_symmetry_may_rearrange_several_arrays_of_a_dict():
    seen = spaces.Dict(hands=spaces.Box(0, 1, (2, 2)), pile=spaces.Box(0, 1, (2,)), turn=spaces.Discrete(2))
    layout = make_layout([seen], [spaces.Discrete(2)], True, {})
    pair = lambda own: {"hands": own["hands"][:, ::-1], "pile": own["pile"][::-1]}, [1, 0]
    ((_, symmetry),) = _declared(layout, [pair])
    assert symmetry.cells.tolist() == [1, 0, 3, 2, 5, 4, 6, 7]
