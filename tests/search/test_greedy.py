"""Players that look one move ahead."""

import numpy as np
import pytest
from conftest import ROOT

from arena.games import Host, describe, game_seeds
from arena.games.stepping.look_ahead import FIRST_GROUP, MOBILITY, MOST_COPIES, POINTS, can_look_ahead
from arena.play.players import RandomPlayer, find
from arena.play.records import meet
from arena.search.greedy import MOST_TRIED, GreedyPlayer, measure_in_words, telling_measures

OWN_DISCS = FIRST_GROUP + 1


def plain(name):
    return f"{ROOT}/tests/plain_games.py:{name}"


def own_discs(child, seat):
    return sum(child.observation_tensor(seat)[64:128])


def mobility(child, seat):
    return -len(child.legal_actions())


@pytest.mark.parametrize("name", ["othello", "openspiel/othello"])
@pytest.mark.parametrize(("measure", "referee"), [(OWN_DISCS, own_discs), (MOBILITY, mobility)])
@pytest.mark.parametrize("sign", [1, -1])
def test_it_plays_the_move_that_open_spiel_counts_as_the_most(name, measure, referee, sign):
    pyspiel, spec = pytest.importorskip("pyspiel"), describe(name)
    with Host(spec, 24, 0) as host:
        (games := host.open(24)).reset(game_seeds(24, 0), (2, 9))
        where = find(games.acting)
        moves = GreedyPlayer(spec, sign * measure).act(games, where)[:, 0]
    for game, seat, move in zip(*where, moves, strict=True):
        state = pyspiel.load_game("othello").new_initial_state()
        for made in games.opening(game):
            state.apply_action(made)
        merits = {legal: sign * referee(state.child(legal), seat) for legal in state.legal_actions()}
        assert merits[move] == max(merits.values())


@pytest.mark.parametrize("name", ["connect_four", plain("Crosses")])
def test_it_wins_at_once_whatever_it_wants(name):
    spec, lines = describe(name), {"connect_four": [0, 1, 0, 1, 0, 1]}.get(name, [1, 3, 2, 4])
    with Host(spec, 8, 0) as host:
        (games := host.open(8)).reset(game_seeds(8, 0))
        for move in lines:
            games.actions[:] = move
            games.step()
        assert not GreedyPlayer(spec, -MOBILITY).act(games, find(games.acting)).any()


@pytest.mark.parametrize(
    ("traits", "tried"),
    [
        ({"perfect_information": True}, MOST_TRIED),
        pytest.param({"redeals": True, "way": "shuffled"}, MOST_COPIES, marks=pytest.mark.slow),
    ],
)
def test_points_are_the_games_own_scores(traits, tried):
    spec = describe(f"{ROOT}/tests/bag_rules.py:make", traits)
    with Host(spec, 16, 0) as host:
        (games := host.open(16)).reset(game_seeds(16, 0))
        where = find(games.acting)
        moves, dishes = GreedyPlayer(spec, POINTS).act(games, where), games.obs[where][:, : spec.layout.choices]
    assert can_look_ahead(spec)
    for (move,), points in zip(moves, dishes, strict=True):
        assert points[move] >= np.sort(points[points > 0])[:tried][-1]  # the best of the worst that it may have tried


@pytest.mark.parametrize("name", ["RedealtShells", "RolledShells"])
def test_it_finds_a_hidden_pea_no_more_often_than_by_chance(name):
    spec = describe(plain(name))
    with Host(spec, 64, 0) as host:
        (record,), _ = meet(host, [GreedyPlayer(spec, POINTS), RandomPlayer()], [(0, 1)], 200, 0)
    assert can_look_ahead(spec) and record.score == pytest.approx(0.5, abs=0.07)  # 0.875 if it could see
    assert not can_look_ahead(describe(plain("Shells")))


def test_measures_that_never_differ_or_choose_alike_are_left_out():
    with Host(spec := describe("othello"), 64, 0) as host:
        found = [measure_in_words(spec, measure) for measure in telling_measures(host)]
    assert found == ["most mobility", "most of plane 1"]  # a move always fills one cell, and turns the rival's discs
