"""A game that random play takes for open keeps its secret from search, `mcts:N` and the page, however late it comes.

Look-alike games are made by hand: the same moves, and then the ball is put under each cup in turn.
"""

import json
import warnings
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from audited_games import Cups
from conftest import ROOT, untrained
from hypothesis import given, settings
from hypothesis import strategies as st

from arena import load_policy
from arena.games import Host, describe, game_seeds, pettingzoo_api
from arena.play import load_player
from arena.play.levels import Level, player_at
from arena.play.loading import load_agents
from arena.play.matches import play
from arena.play.players import RandomPlayer
from arena.tools.play._human_game import HumanGame

CUPS, COMPILED = f"{ROOT}/tests/audited_games.py:Cups", f"{ROOT}/tests/cups_rules.py:make"
SOWING = f"{ROOT}/examples/sowing.py:Sowing"
FOLDER = TemporaryDirectory()
DEPTHS, SEEDS = st.sampled_from([8, 14, 30]), st.integers(1, 10**6)


@cache
def game_and_player(env_id, **kwargs):
    (folder := Path(FOLDER.name, str(len(list(Path(FOLDER.name).iterdir()))))).mkdir()
    spec = describe(env_id, kwargs)
    assert spec.perfect_information  # or the guard is not what is tested
    return spec, untrained(folder, spec)


def answers(depth):
    return [number % 4 for number in range(depth + 2)]


class Script:
    """Plays its share of these moves."""

    deterministic = True

    def __init__(self, moves):
        self.moves = moves

    def act(self, games, where):
        return np.array([[self.moves[games.lengths[game]]] for game in where[0]])


def guess(policy, game, moves, is_asked_all_along, ball=None):
    game.reset(seed=0)
    for move in moves:
        if is_asked_all_along and game.agent_selection == "two":
            policy.act(game.observe("two"), "two", game=game)  # whose move is not the one that is played
        game.step(move)
    if ball is not None:
        game.ball = ball
    return policy.act(game.observe("two"), "two", game=game), policy.value(game.observe("two"), "two", game=game)


@settings(max_examples=12)
@given(DEPTHS, st.sampled_from(["move", "chance", "deal"]), st.booleans(), SEEDS)
def test_search_guesses_alike_wherever_the_ball_is(depth, by, is_asked_all_along, seed):
    _, path = game_and_player(CUPS, depth=depth, by=by)
    found = {
        guess(load_policy(path, 24, seed=seed), Cups(depth, by), [*answers(depth), ball], is_asked_all_along, ball)
        for ball in range(4)
    }
    assert len(found) == 1


@pytest.mark.slow
@settings(max_examples=5)
@given(st.booleans(), SEEDS)
def test_search_on_compiled_rules_guesses_alike_wherever_the_ball_is(is_asked_all_along, seed):
    _, path = game_and_player(COMPILED)
    game = pettingzoo_api.env(COMPILED)
    policies = (load_policy(path, 24, seed=seed) for _ in range(4))
    assert len({guess(one, game, [*answers(6), ball], is_asked_all_along) for ball, one in enumerate(policies)}) == 1


def test_one_policy_finds_the_ball_one_time_in_four():
    policy = load_policy(game_and_player(CUPS, depth=8)[1], 24, seed=1)
    hits = sum(guess(policy, Cups(8), [*answers(8), 2], False)[0] == 2 for _ in range(60))
    assert 6 <= hits <= 25  # 15, with a standard deviation of 3.4


@pytest.mark.parametrize("searcher", ["mcts:40", "network"])
@pytest.mark.parametrize("env_id", [CUPS, pytest.param(COMPILED, marks=pytest.mark.slow)])
def test_searchers_in_a_match_guess_alike_wherever_the_ball_is(env_id, searcher):
    spec, path = game_and_player(env_id)

    def guesses(ball):
        agents = load_agents(path)
        player = player_at(Level(24, 0), agents, spec, 1) if searcher == "network" else load_player(searcher, spec)
        with Host(spec, 8, 0) as host:
            (games := host.open(8)).reset(game_seeds(8, 0))
            games.past(0, 0)
            for move in [*answers(6), ball]:
                games.actions[:] = move
                games.step()
            return player.act(games, games.acting.nonzero())[:, 0].tolist()

    assert len(set(first := guesses(0))) > 1 and all(guesses(ball) == first for ball in (1, 2, 3))


def test_a_game_that_declares_that_it_is_open_is_searched_as_it_stands():
    path = game_and_player(CUPS, depth=8)[1]
    game = Cups(8, perfect_information=True)
    assert [guess(load_policy(path, 24), game, [*answers(8), ball], False)[0] for ball in range(4)] == [0, 1, 2, 3]


def test_an_open_game_is_retraced_through_the_random_openings_of_a_match():
    spec, _ = game_and_player(SOWING)
    with Host(spec, 12, 0) as host, warnings.catch_warnings(action="error"):
        players, seated = [load_player("mcts:20", spec), RandomPlayer()], np.array([[0, 1], [1, 0]] * 6)
        played = play(host, players, seated, game_seeds(12, 0), opening=(8, 8))
    assert played.returns[seated == 0].mean() > 0.5


def test_a_position_that_no_moves_lead_to_is_left_to_the_bare_network():
    path, game = game_and_player(CUPS, depth=8)[1], Cups(8)
    game.reset()
    game.moves = [0, 1, 0]  # the turn is the wrong seat's
    with pytest.warns(UserWarning, match="the bare network moves"):
        searched = load_policy(path, 24).probs(game.observe("one"), "one", game=game)
    assert searched.argmax() == load_policy(path).act(game.observe("one"), "one")


def shown_to_the_seeker(spec, depth, ball, seed):
    """All that the page is sent, up to the seeker's last turn."""
    with Host(spec, 1, 0) as host:
        match = HumanGame(host, {"any": Script([*answers(depth), ball])}, None, 1, "any", seed)
        shown = [match.shown()]
        for move in answers(depth)[1::2] + [None]:
            match.reply()
            shown.append(match.shown())
            if move is not None:
                match.move(move)
                shown.append(match.shown())
    assert len(shown[-1]["legal"]) == 4
    return shown


@settings(max_examples=6)
@given(DEPTHS, st.sampled_from(["move", "chance", "deal"]))
def test_the_page_is_the_same_wherever_the_ball_is(depth, by):
    spec, _ = game_and_player(CUPS, depth=depth, by=by)
    pages = [shown_to_the_seeker(spec, depth, ball if by == "move" else 0, seed=ball) for ball in range(4)]
    assert len(set(map(json.dumps, pages))) == 1
    assert ("under None" in pages[0][-2]["text"]) == (by != "deal")  # until there is a secret, the game is shown


@pytest.mark.slow
def test_the_page_of_compiled_rules_is_the_same_wherever_the_ball_is():
    pages = [shown_to_the_seeker(game_and_player(COMPILED)[0], 6, ball, 0) for ball in range(4)]
    assert len(set(map(json.dumps, pages))) == 1 and "under -1" in pages[0][-2]["text"]
    assert pages[0][-1]["log"][-1]["text"] == "one moved, unseen."
