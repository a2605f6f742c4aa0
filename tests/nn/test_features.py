"""What is found in a game to help its network: suits, a record of cards, and markers on a board."""

import random
import runpy
from functools import cache

import gymnasium
import numpy as np
import pyspiel
import pytest
import torch
from conftest import ROOT

from arena.games import describe
from arena.games.examining.probe import examine
from arena.games.symmetries import group_of
from arena.games.traits import explain
from arena.nn import Agent, Design, make_optimizer
from arena.nn.features import REACH, Features
from arena.nn.networks import lines_of

SMALL_OH_HELL = "oh_hell(players=3,num_cards_per_suit=4,num_tricks_fixed=3)"


@cache
def spec_of(name):
    return describe(f"openspiel/{name}")


def random_states(name, seed):
    rng, state = random.Random(seed), pyspiel.load_game(name).new_initial_state()
    while not state.is_terminal():
        if not state.is_chance_node():
            yield state
        state = state.child(rng.choice(state.legal_actions()))


def row_of(state):
    return torch.tensor([state.information_state_tensor()])


def test_euchres_suits_keep_their_colours():
    spec = spec_of("euchre")
    group, is_red = group_of(spec), np.tile([0, 1, 1, 0], 6)  # clubs, diamonds, hearts and spades of each rank
    assert len(group.actions) == 8
    for order in group.actions:
        assert len(set(is_red ^ is_red[order[:24]])) == 1
        assert (order[:24] // 4 == np.arange(24) // 4).all()  # ranks stay
    assert spec.odd_entries  # OpenSpiel gives clubs as trumps the flag of a pass


def test_no_suits_are_exchanged_where_they_differ():
    assert not spec_of("hearts").symmetries and spec_of("hearts").played_cards[2] == 52


def test_a_rummy_games_cards_share_their_layers():
    spec, state = spec_of("gin_rummy"), next(random_states("gin_rummy", 0))
    names = [[state.action_to_string(0, card)[-2:] for card in suit] for suit in spec.deck]
    assert names == [[rank + suit for rank in "A23456789TJQK"] for suit in "scdh"]
    assert spec.card_planes == [2, 54, 118, 170]  # the two hands, the upcard and the discards
    layers, hands = Agent(spec, Design(32, 1)).network.cards, torch.zeros(2, spec.layout.vector_size)
    hands[0, 2 + np.array([3, 4, 5])] = hands[1, 2 + 13 + np.array([7, 8, 9])] = 1  # a run in each of two suits
    units, summaries = layers(hands)
    torch.testing.assert_close((units[0, 0, 3:6], summaries[0]), (units[1, 1, 7:10], summaries[1]))
    assert not torch.allclose(units[0, 0, 3], units[0, 0, 4])


def test_a_trained_network_answers_a_deal_with_its_suits_exchanged_alike():
    torch.manual_seed(0)
    spec = spec_of(SMALL_OH_HELL)
    agent, seat = Agent(spec, Design(64, 1)), torch.zeros(1, dtype=torch.int64)
    optimizer = make_optimizer(agent, "muon", 0.01)
    for state in random_states(SMALL_OH_HELL, 0):
        optimizer.zero_grad()
        agent.outputs(row_of(state), seat)[0][0, state.legal_actions()[0]].backward()
        optimizer.step()
    *_, state = random_states(SMALL_OH_HELL, 1)
    assert spec.played_cards and not spec.odd_entries and len(group_of(spec).actions) == 8
    for order in group_of(spec).actions[1:]:
        twin, images = state.get_game().new_initial_state(), order.argsort()
        for number, action in enumerate(state.history()):
            twin.apply_action(int(images[action]) if number > 1 else action)  # after the tricks and the dealer
        ours, theirs = (agent.outputs(row_of(one), seat)[0][0] for one in (state, twin))
        torch.testing.assert_close(theirs, ours[order], atol=2e-3, rtol=0)
        assert not torch.allclose(theirs, ours, atol=2e-2)


@pytest.mark.parametrize("seed", range(5))
def test_the_latest_cards_are_those_that_were_played_last(seed):
    features = Features(spec_of("euchre"))
    in_play = [state for state in random_states("euchre", seed) if state.current_phase() == pyspiel.euchre.Phase.PLAY]
    assert len(in_play) >= 15
    for state in in_play:
        played = state.history()[len(in_play[0].history()) :]
        (found,) = features(row_of(state), None, None)
        rows = [row.nonzero().flatten().tolist() for row in found[0, :96].view(4, 24)]
        assert rows == [played[-1:], played[-2:-1], played[-3:-2], sorted(played)]
        assert found[0, 96:].nonzero().flatten().tolist() == [len(played), 25 + len(played) % 4]


class Walk(gymnasium.Env):
    """Planes of a trail, a goal that never moves, and the walker."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (6, 7, 3), np.int8), gymnasium.spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.board = self.np_random.integers(5, size=2), np.zeros((6, 7, 3), np.int8)
        self.board[5, 6, 1] = 1
        return self.show(), {}

    def show(self):
        self.board[..., 2] = 0
        self.board[(*self.place, [0, 2])] = 1
        return self.board.copy()

    def step(self, action):
        self.place = (self.place + [(0, 1), (1, 0), (0, -1), (-1, 0)][action]).clip(0, (5, 6))
        return self.show(), 0.0, bool(self.board[..., 0].sum() > 8), False, {}


def test_a_network_is_shown_the_cells_around_a_piece_that_moves():
    spec, game = examine(Walk, {}).spec, Walk()
    assert spec.markers == [2]
    game.reset(seed=3)
    board, (row, column), side = game.step(1)[0], game.place, 2 * REACH + 1
    padded = np.pad(np.dstack([np.ones((6, 7)), board]), [(REACH, REACH), (REACH, REACH), (0, 0)])
    padded[..., 0] = 1 - padded[..., 0]
    grid = torch.tensor(board[None]).float()
    (found,) = Features(spec)(torch.zeros(1, 0), grid, grid)
    assert np.array_equal(found.view(side, side, 4), padded[row : row + side, column : column + side])


@pytest.mark.parametrize(
    ("env_id", "expected"),
    [
        ("othello", True),
        (f"{ROOT}/examples/small_othello.py:Othello", True),
        ("openspiel/mnk(m=7,n=8,k=5)", True),
        ("openspiel/mnk(m=8,n=8,k=4)", False),  # a window holds such a row
        ("openspiel/hex(board_size=7)", False),
        ("openspiel/go(board_size=7)", False),
        ("connect_four", False),
    ],
)
def test_filters_read_lines_where_moves_reach_along_them_or_a_long_row_wins(env_id, expected):
    spec = describe(env_id)
    assert spec.lines == (Agent(spec, Design(32, 1)).network.kind == "lines") == expected
    assert any(line.startswith("Played along lines: yes") for line in explain(spec)) == expected


def test_a_game_may_declare_whether_it_is_played_along_lines():
    othello = runpy.run_path(f"{ROOT}/examples/small_othello.py")["Othello"]

    class Windowed(othello):
        metadata = othello.metadata | {"lines": False}

    spec = examine(Windowed, {}).spec
    assert Agent(spec, Design(32, 1)).network.kind == "board"
    assert "Played along lines: no; its metadata says so. [metadata['lines']]" in explain(spec)


def test_every_line_of_four_or_more_is_read_from_both_ends():
    lines = lines_of((5, 6, 1)).tolist()
    assert len({tuple(line) for line in lines}) == len(lines) == 2 * (5 + 6 + 2 * 4)
    assert all(line in lines for line in ([5, 10, 15, 20, 25, 30], [27, 20, 13, 6, 30, 30], [11, 10, 9, 8, 7, 6]))
