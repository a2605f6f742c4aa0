"""Search in worlds: it never peeks, it agrees with arithmetic, and every kind of game and player gets it."""

import copy
import itertools
import pickle
from collections import Counter
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import hidden_games
import numpy as np
import pyspiel
import pytest
from conftest import ROOT, arena, untrained
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

from arena import check_game, load_policy
from arena.common.user_code import load_object
from arena.games import Host, describe, pettingzoo_api
from arena.games.adapters.copies import is_open
from arena.games.adapters.sources import make_adapter
from arena.games.stepping.moments import Moments
from arena.games.worlds.base import Moment, Open
from arena.games.worlds.cards import Dealt
from arena.games.worlds.open_spiel import Unfolded, resampled
from arena.games.worlds.redeal_checks import fault_in_redeal
from arena.judge.tables import read_csv
from arena.play import load_player
from arena.play.levels import level_of
from arena.play.records import meet
from arena.search import budget
from arena.search.joint import solve

GAMES, TRICKS = f"{ROOT}/tests/hidden_games.py", f"{ROOT}/examples/tricks.py:make"
FOLDER = TemporaryDirectory()


@cache
def player(env_id, **design):
    (folder := Path(FOLDER.name, str(len(list(Path(FOLDER.name).iterdir()))))).mkdir()
    return untrained(folder, describe(env_id), **design)


@cache
def parity():
    return describe(f"{GAMES}:Parity")


def thoughts_in_tricks(seed, decisions):
    game, rng = load_object(TRICKS)(), np.random.default_rng(seed)
    game.reset(seed)
    for _ in range(decisions - 1):
        game.step(rng.choice(np.flatnonzero(game.last()[0]["action_mask"])))
    (other := copy.deepcopy(game)).redeal(game.agent_selection, rng)
    for one in (game, other):
        policy, question = load_policy(player(TRICKS), 16, seed=seed), (one.last()[0], one.agent_selection)
        yield policy.act(*question, game=one), policy.value(*question, game=one)


def thoughts_about_a_flag(seed, decisions):
    for flag in range(2):
        game, policy = hidden_games.Flag(), load_policy(player(f"{GAMES}:Flag"), 16, seed=seed)
        game.reset(seed)
        game.flag = flag
        yield policy.act(game.last()[0], "seat_0", game=game), policy.value(game.last()[0], "seat_0", game=game)


def peeks(name, seed, decisions):
    first, second = {"tricks": thoughts_in_tricks, "flag": thoughts_about_a_flag}[name](seed, decisions)
    return first != second


EVERY_SOURCE = ["tricks", "flag"]  # test_no_peeking_open_spiel.py has the others
MOMENTS = st.integers(1, 10**6), st.integers(1, 12)


@pytest.mark.parametrize("name", EVERY_SOURCE)
@settings(max_examples=8)
@given(*MOMENTS)
def test_two_games_that_look_alike_to_the_seat_get_the_same_move_and_value(name, seed, decisions):
    assert not peeks(name, seed, decisions)


@pytest.mark.parametrize("name", EVERY_SOURCE)
def test_that_test_fails_when_search_is_given_the_true_state(name):
    with mock.patch("arena.games.worlds.sources.source_for", lambda spec, *_: Open(spec)):
        assert find(
            st.tuples(*MOMENTS), lambda moment: peeks(name, *moment), settings=settings(phases=[Phase.generate])
        )


def test_unfolded_worlds_have_the_odds_that_the_others_moves_give():
    """The rival bids one 1 only when it holds a 1, and else one 2; a fifth of its moves are taken to be random."""
    spec, state = describe("openspiel/liars_dice"), pyspiel.load_game("liars_dice").new_initial_state()
    list(map(state.apply_action, (4, 2, 0)))
    source = Unfolded(spec, lambda obs, masks, seats: np.eye(13)[1 - obs[:, 2].astype(int)])
    worlds = source.draw(Moment(Moments(spec).position([state]), 1), 1800, np.random.default_rng(0))
    dice = Counter(tuple(world.game.state.history()) for world in worlds)
    odds = np.array([0.8 + 0.2 / 12] + [0.2 / 12] * 5)
    assert [dice[die, 2, 0] for die in range(6)] == pytest.approx(1800 * odds / odds.sum(), abs=1)


def test_dealt_worlds_have_the_odds_that_the_others_moves_give():
    """Of four cards, the seat holds one and one is turned up. The rival bids 1 only with card 3, and else 0."""
    name = "oh_hell(players=3,num_suits=2,num_cards_per_suit=2)"
    spec, state = describe(f"openspiel/{name}"), pyspiel.load_game(name).new_initial_state()
    list(map(state.apply_action, (1, 2, 2, 0, 3, 1, 5)))  # one trick, the dealer, three hands, trumps, a bid of 1
    source = Dealt(spec, lambda obs, masks, seats: np.eye(masks.shape[1])[4 + obs[:, 11].astype(int)])
    worlds = source.draw(Moment(Moments(spec).position([state]), 1), 1000, np.random.default_rng(0))
    assert np.mean([world.game.state.history()[2] == 3 for world in worlds]) == pytest.approx(0.9, abs=0.03)


@given(st.lists(st.floats(0.01, 10), min_size=1, max_size=12), st.integers(1, 12))
@settings(max_examples=10)
def test_resampling_particles_repeats_no_world_and_keeps_each_weight_on_average(weights, most):
    rng, totals = np.random.default_rng(0), np.zeros(len(weights))
    for _ in range(400):
        kept, new = resampled(list(enumerate(weights)), most, rng)
        assert len(set(kept)) == len(kept) == min(most, len(weights)) and new.sum() == pytest.approx(sum(weights))
        totals[kept] += new / 400
    assert totals == pytest.approx(weights, abs=0.12 * sum(weights) / most)


@pytest.mark.parametrize("design", [{}, {"memory": 8}])
def test_replays_find_a_flag_as_often_as_the_clue_allows_and_leave_the_game_alone(design):
    policy, game, wins = load_policy(player(f"{GAMES}:Flag", **design), 150, seed=1), hidden_games.Flag(), []
    for seed in range(30):
        game.reset(seed), policy.reset()
        game.step(lifted := policy.act(game.last()[0], "seat_0", game=game))
        game.step(seed % 3)
        before = pickle.dumps(vars(game))
        named = policy.act(game.last()[0], "seat_0", sample=False, game=game)
        assert pickle.dumps(vars(game)) == before and (named == lifted) == (lifted == game.flag)
        wins.append(named == game.flag)
    assert 0.45 < np.mean(wins) < 0.9  # 1/3 + 2/3 * 1/2


def test_a_game_with_dice_is_searched_without_a_declaration(tmp_path):
    (tmp_path / "dice.py").write_text(
        (ROOT / "examples/dice_race.py").read_text().replace('"perfect_information"', '"x"')
    )
    spec, game = describe(name := f"{tmp_path}/dice.py:DiceRace"), load_object(name)()
    policy, rng = load_policy(untrained(tmp_path, spec), 16), np.random.default_rng(0)
    assert not spec.perfect_information
    game.reset(seed=1)
    with mock.patch("warnings.warn") as warn:
        for agent in game.agent_iter(16):
            seen, _, over, *_ = game.last()
            legal = np.flatnonzero(seen["action_mask"])
            game.step(
                None if over else policy.act(seen, agent, game=game) if agent == spec.seats[0] else rng.choice(legal)
            )
    assert not warn.called


def test_too_few_worlds_leave_the_move_to_the_bare_network_with_the_method_to_write():
    game = hidden_games.Hands()
    game.reset(0), game.step(0)
    with mock.patch("arena.games.worlds.replays.MOST_TRIES", 32):
        with pytest.warns(match=r"(?s)the bare network moves.*def redeal\(self, agent, rng\)"):
            load_policy(player(f"{GAMES}:Hands"), 8).act(game.last()[0], "seat_1", game=game)
        with mock.patch("arena.play.levels.why_no_search", lambda _: ""), pytest.warns(match="the bare network moves"):
            assert load_policy(player(f"{GAMES}:Hands"), level="hard").act(game.last()[0], "seat_1", game=game) in (
                0,
                1,
            )


@pytest.mark.parametrize(
    ("name", "kwargs", "finding"),
    [
        ("RedealtHands", {"redeals": "all"}, None),
        ("RedealtHands", {"redeals": "own too"}, "changes what its own seat sees"),
        ("RedealtHands", {"redeals": "none"}, "changes nothing"),
        ("RedealtHands", {"redeals": "not the stock"}, "cannot know, and that stays"),
        ("RedealtHands", {"redeals": "a few"}, "more like the true one"),
        ("RedealtHands", {"redeals": "a key that raises"}, "KeyError"),
        ("ForgetfulFlag", {}, "`flag` has a part"),
    ],
)
def test_a_redeal_is_tested(name, kwargs, finding):
    found = [line for line in check_game(f"{GAMES}:{name}", kwargs) if "redeal" in line]
    assert [finding in line for line in found] == [True] * bool(finding)


@pytest.mark.parametrize(
    ("kwargs", "field"),
    [
        ({}, "down"),
        ({"kept_as": "deck", "face_up": 1}, "deck"),
        ({"kept_as": "holders"}, "holders"),
        ({"kept_as": "holders", "face_up": 4}, "holders"),
        ({"face_up": 4, "stores_views": True}, "down"),
    ],
)
@pytest.mark.slow
def test_a_redeal_is_refused_just_when_it_forgets_a_card_that_no_seat_sees(kwargs, field):
    def fault(forgets):
        game = make_adapter(hidden_games.Parity, kwargs | {"forgets": forgets})
        game.reset(0)
        return fault_in_redeal(parity(), game)

    assert f"`{field}` has a part" in fault(forgets=True) and not fault(forgets=False)


def test_search_refuses_a_redeal_that_keeps_the_truth():
    (game := hidden_games.ForgetfulFlag()).reset(0)
    with pytest.warns(match="the bare network moves.*keeps some of the truth"):
        load_policy(player(f"{GAMES}:Flag"), 8).act(game.last()[0], "seat_0", game=game)


def test_a_redeal_that_passed_under_other_arguments_is_tested_again(tmp_path):
    def first_move(redeals):
        (folder := tmp_path / redeals).mkdir()
        policy = load_policy(untrained(folder, describe(f"{GAMES}:RedealtHands", {"redeals": redeals})), 8)
        (game := hidden_games.RedealtHands(redeals)).reset(0)
        return policy.act(game.last()[0], "seat_0", game=game)

    first_move("all")
    with pytest.warns(match="the bare network moves.*keeps some of the truth"):
        first_move("not the stock")


def test_a_false_claim_of_openness_is_refused_where_seats_move_at_once_too():
    assert not is_open(describe(f"{GAMES}:Tossed"))


def test_the_examples_redeal_passes_and_gives_no_card_to_a_seat_that_is_out_of_its_suit():
    assert describe(TRICKS).redeals
    game, rng, out_of = load_object(TRICKS)(), np.random.default_rng(0), set()
    game.reset(3)
    for _ in range(13):
        action = rng.choice(np.flatnonzero(game.last()[0]["action_mask"]))
        led = next(iter(game.trick.values()), action) // 5
        out_of |= {(int(game.agent_selection[-1]), led)} if action // 5 != led else set()
        game.step(action)
        game.redeal(game.agent_selection, rng)
        assert not {(seat, card // 5) for card, seat in enumerate(game.holder)} & out_of
    assert out_of


def test_a_matrix_game_is_solved():
    table = np.array([[0, -25, 50], [25, 0, -5], [-50, 5, 0]]) / 25
    joint = np.array(list(itertools.product(range(3), repeat=2)))
    mixes = solve(np.stack([table.ravel(), -table.ravel()], 1), joint, np.zeros((2, 3)), 1e-3)
    assert mixes == pytest.approx(np.array([[1, 10, 5]] * 2) / 16, abs=0.02)


@pytest.mark.parametrize(
    ("tables", "share", "value"),
    [
        ([[[2, -1], [-1, 1]]], 2 / 5, 1 / 5),
        # The second round is worth 1, which makes the first [[3, -1], [-1, 1]].
        ([[[2, -1], [-1, 0]], [[2, 0], [0, 2]]], 1 / 3, 1 / 3),
    ],
)
def test_joint_choices_are_solved_through_the_later_ones(tmp_path, tables, share, value):
    policy = load_policy(untrained(tmp_path, describe(f"{GAMES}:Matrix", {"tables": tables})), 50)
    seen = (game := hidden_games.Matrix(tables)).reset()[0]["row"]
    assert policy.probs(seen, "row", game=game)[0] == pytest.approx(share, abs=0.02)
    assert policy.value(seen, "row", game=game) == pytest.approx(value, abs=0.02) and game.round == 0
    assert {policy.act(seen, "column", game=game) for _ in range(20)} == {0, 1}


def test_a_turn_based_wrapper_does_not_show_the_choice_that_is_already_made():
    probs = []
    for first in (0, 1):
        (game := pettingzoo_api.env("tennis_2t1p")).reset(seed=0)
        game.step(first)
        probs.append(load_policy(player("tennis_2t1p"), 40).probs(game.last()[0], game.agent_selection, game=game))
    np.testing.assert_array_equal(*probs)


def test_one_seat_searches_too():
    policy, game = load_policy(player(f"{GAMES}:Lock"), 20), hidden_games.Lock()
    seen, _ = game.reset()
    for _ in range(3):
        seen, reward, *_ = game.step(policy.act(seen, game=game))
    assert reward == 1


@pytest.mark.parametrize("biased", [False, True])
def test_a_declared_symmetry_is_checked_and_used_where_seats_move_at_once(biased):
    spec = describe(f"{GAMES}:Chase", {"biased": biased})
    assert spec.symmetric is not biased and len(spec.symmetries) == (not biased)


@pytest.mark.parametrize(
    "game", [f"{GAMES}:Flag", f"{GAMES}:RedealtHands", "openspiel/liars_dice", "openspiel/goofspiel(num_cards=4)"]
)
@pytest.mark.slow
def test_plain_search_beats_random_play_in_worlds_and_at_once(game):
    spec = describe(game)
    with Host(spec, 64, 0) as host:
        (record,), _ = meet(host, [load_player("mcts:40", spec), load_player("random", spec)], [(0, 1)], 75, 0)
    assert record.gain > 2 * record.spread / record.games**0.5 > 0


@pytest.mark.parametrize("game", [TRICKS, "openspiel/kuhn_poker", "connect_four"])
def test_tools_search_by_the_clock_and_with_a_memory(tmp_path, game):
    players = player(game, memory=8), player(game)
    arena("evaluate", *players, "--think-seconds 0.005 --games 2 --env-id", game, "--out", tmp_path)
    assert len(read_csv(tmp_path / "win_rates.csv")) == 2


@pytest.mark.parametrize(("seconds", "each"), [(0.1, 1e-4), (0.02, 5e-4), (2, 3e-5)])
def test_portions_of_search_end_within_a_tenth_of_the_time(monkeypatch, seconds, each):
    monkeypatch.setattr(budget, "time", clock := mock.Mock())
    clock.monotonic.return_value = 0.0
    for portion in budget.Allowance(budget.Budget(seconds=seconds)).portions(least=4):
        clock.monotonic.return_value += 2e-4 + portion * each
    assert 0.9 * seconds < clock.monotonic() < 1.05 * seconds
    assert list(budget.Allowance(budget.Budget(201)).portions(least=4, parts=2)) == [101, 100]


def test_hard_searches_in_cards_but_not_in_a_game_of_bluff_and_still_plays_without_the_game():
    assert (
        level_of("hard", describe(TRICKS)).searches and not level_of("hard", describe("openspiel/leduc_poker")).searches
    )
    (game := load_object(TRICKS)()).reset(0)
    with pytest.warns(match="only if it is given game="):
        probs = load_policy(player(TRICKS), level="hard").probs(game.last()[0], game.agent_selection)
    np.testing.assert_array_equal(probs, load_policy(player(TRICKS)).probs(game.last()[0], game.agent_selection))


def test_a_value_is_in_the_games_own_units():
    policy = load_policy(player(f"{GAMES}:Flag"))
    policy.agents[0].value_scale.mean.fill_(3)
    policy.spec.reward_gain = 0.5
    assert policy.value(np.zeros(7, np.int8), "seat_0") == 6
