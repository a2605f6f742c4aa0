"""What compiled rules prove, against OpenSpiel's rules searched in plain Python."""

import numpy as np
import pyspiel
import pytest
import torch
from conftest import ROOT, settled

import ppo_selfplay
from arena.games import Host, describe, game_seeds
from arena.train import prove, share_of_tactics


def result(state, seat, plies):
    if state.is_terminal() or not plies:
        return state.returns()[seat]
    results = [result(state.child(move), seat, plies - 1) for move in state.legal_actions()]
    return max(results) if state.current_player() == seat else min(results)


def after_random_moves(name, count, moves):
    """Our games and OpenSpiel's, in the same positions, and which are still going."""
    (games := Host(describe(name), count, 0).open(count)).reset(game_seeds(count, 0))
    games.restarts, live, rng = False, np.ones(count, bool), np.random.default_rng(0)
    states = [pyspiel.load_game(name).new_initial_state() for _ in range(count)]
    for _ in range(moves):
        for game in np.flatnonzero(live):
            games.actions[game] = move = rng.choice(states[game].legal_actions())
            states[game].apply_action(move)
        games.step(live)
        live &= ~games.done
    return games, [(game, states[game]) for game in np.flatnonzero(live)]


def test_connect_fours_proofs_are_those_of_four_plies_and_a_slower_one_is_discounted():
    games, states = after_random_moves("connect_four", 80, 12)
    proofs, seen = prove(games, 600, 0.5), set()
    for game, state in states:
        seat, moves = state.current_player(), state.legal_actions()
        near, far = (np.array([result(state.child(move), seat, plies) for move in moves]) for plies in (1, 3))
        expected = near if near.max() > 0 else np.where(near != 0, near, far / 2)
        found = proofs[game, moves]
        assert (found == expected)[(expected != 0) | (abs(found) >= 0.5)].all()  # it may have looked further
        seen |= set(expected)
    assert seen == {-1, -0.5, 0, 0.5, 1}


def test_othellos_endgames_are_solved_through_passes():
    games, states = after_random_moves("othello", 30, 55)
    proofs, seen = prove(games, 10**6, 1), set()
    for game, state in states:
        moves = state.legal_actions()
        exact = np.array([result(state.child(move), state.current_player(), 99) for move in moves])
        assert (
            proofs[game, moves].max() == exact.max() and (proofs[game, moves] == exact)[proofs[game, moves] != 0].all()
        )
        seen.add(exact.max())
    assert seen >= {-1, 1}


def test_the_best_moves_are_the_wins_or_else_those_that_are_not_lost():
    proofs = np.float32([[0.9, 1, 0, -1], [0, -1, 0, 0], [-1, -0.9, 0, 0]])
    seen = {"masks": torch.tensor([[1, 1, 1, 1], [1, 1, 1, 0], [1, 1, 0, 0]]).bool(), "values": torch.full((3,), 0.3)}
    seen = ppo_selfplay.with_proofs(seen, proofs, (np.arange(3), np.zeros(3, int)))
    assert seen["best"].int().tolist() == [[1, 1, 0, 0], [1, 0, 1, 0], [1, 1, 0, 0]]
    assert seen["values"].tolist() == pytest.approx([1, 0.3, -0.9]) and seen["proven"][1] == 0


def test_proofs_are_the_default_only_where_tactics_abound_and_say_when_they_cannot_work():
    assert share_of_tactics(describe("connect_four")) > 0.15 > share_of_tactics(describe("othello"))
    assert settled("ppo_selfplay", "--seed 1").args.proof_nodes == 600
    assert settled("ppo_selfplay", "--env-id othello").args.proof_nodes == 0
    setup = settled("ppo_selfplay", "--proof-nodes 50 --env-id", f"{ROOT}/examples/small_othello.py:Othello")
    assert setup.args.proof_nodes == 0 and any("proofs need compiled rules" in line for line in setup.notices)
