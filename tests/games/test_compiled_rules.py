"""A user's compiled rules, and the command that checks them."""

import json
import warnings

import numpy as np
import pyspiel
import pytest
from conftest import ROOT, One, train, untrained

from arena import check_game, load_policy
from arena.__main__ import main
from arena.games import Host, describe, game_seeds
from arena.games.adapters.copies import is_open
from arena.games.examining.probe import examine
from arena.games.pettingzoo_api import env
from arena.play import duels, load_player

pytestmark = pytest.mark.usefixtures("no_figures")

RACE, PYTHON_RACE = f"{ROOT}/tests/race_rules.py", f"{ROOT}/examples/dice_race.py:DiceRace"
BAG = f"{ROOT}/tests/bag_rules.py"
NIM = """
import numpy as np
from gymnasium import spaces; from numba import njit
from arena.games import rules
STATE = rules.state_type(__file__, [("heaps", np.int8, (2,))])
@njit
def helper(state):
    {line}
rules.implements(rules.start, STATE)(lambda state: helper(state))
rules.implements(rules.play, STATE)(lambda state, action: None)
rules.implements(rules.observe, STATE)(lambda state, seat, out: None)
rules.implements(rules.legal, STATE)(lambda state: 1)
def make():
    return rules.Rules(np.zeros(1, STATE), ["a", "b"], spaces.Box(0, 9, (2,)), 2)
"""


def test_othello_agrees_with_open_spiel_move_by_move():
    spec, theirs, rng = describe("othello"), pyspiel.load_game("othello"), np.random.default_rng(0)
    games, passes, results = Host(spec, 1).open(1), 0, set()
    games.reset(game_seeds(1, 0))
    for _ in range(60):
        state = theirs.new_initial_state()
        while not state.is_terminal():
            seat = state.current_player()
            seen, mask = games.view(0, seat)
            assert games.acting[0, seat] and np.flatnonzero(mask).tolist() == state.legal_actions()
            assert seen["observation"].ravel().tolist() == state.observation_tensor()
            games.actions[0, seat] = action = rng.choice(state.legal_actions())
            state.apply_action(action), games.step()
            passes += action == 64
        assert games.done[0] and games.returns[0].tolist() == state.returns()
        results.add(state.returns()[0])
    assert passes and results == {-1, 0, 1} and spec.plays_like(describe("openspiel/othello"))


def test_a_player_of_our_othello_searches_in_open_spiels(tmp_path):
    state, rng = pyspiel.load_game("othello").new_initial_state(), np.random.default_rng(0)
    policy = load_policy(untrained(tmp_path, describe("othello")), simulations=8)
    while not state.is_terminal():
        action = policy.act(state.observation_tensor(), state.current_player(), state.legal_actions_mask())
        assert action in state.legal_actions()
        state.apply_action(rng.choice(state.legal_actions()))


@pytest.mark.slow
def test_compare_follows_chance_and_names_the_first_difference(capsys, refused):
    main(["compare", RACE, PYTHON_RACE, "--games", "20"])
    assert "They agree in 20 games" in capsys.readouterr().out
    message = refused(main, ["compare", RACE, PYTHON_RACE, "--rules-kwargs", "{safe: 3}", "--draws", "200"], status=1)
    assert "after the actions [" in message and "is 0 by the rules" in message
    assert "90 actions" in refused(main, ["compare", RACE, PYTHON_RACE, "--rules-kwargs", "{actions: 90}"], status=1)
    assert "Name the rules first" in refused(main, ["compare", PYTHON_RACE, RACE])


@pytest.mark.slow
def test_a_file_of_rules_gets_training_search_and_a_pettingzoo_game(tmp_path):
    run = train(tmp_path / "run", "--env-id", RACE, '--env-kwargs {"actions":90} --total-iterations 2')
    game, policy = env(RACE, actions=90), load_policy(run, simulations=20)
    spec, totals = policy.spec, {}
    assert spec.compiled and spec.chance and spec.teams == [0, 1, 2]
    game.reset(seed=0)
    for agent in game.agent_iter():
        observation, totals[agent], over, *_ = game.last()
        game.step(None if over else policy.act(observation, agent, game=game))
    assert sorted(totals.values()) == [-0.5, -0.5, 1]
    players = [load_player(name, spec) for name in ("mcts:300", "random")]
    assert duels(Host(spec, 1), players, [(0, 1)], range(150), 0)[0].mean() > 0.55
    main(["evaluate", str(run), "random", "--env-id", RACE, "--games", "6", "--out", str(tmp_path / "out")])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("state.stones = 3", "no field `stones`"),
        ("state.over = open('x')", "numba cannot compile"),
        ("state.heaps[2] = 3", "IndexError"),
        ("state.mover = missing", "'missing' is not defined"),
        ("state.mover = np.no_such(1)", "no attribute 'no_such'"),
        ("state.heaps = 0", "Cannot cast"),
    ],
)
def test_a_fault_in_the_rules_is_reported_at_its_line(tmp_path, refused, line, cause):
    (path := tmp_path / f"nim_{len(cause)}_{len(line)}.py").write_text(NIM.format(line=line))
    message = refused(main, ["describe", str(path)])
    assert cause in message and f'{path.name}", line 8' in message and line in message and len(message) < 900


def test_an_array_of_booleans_is_refused_at_its_line(tmp_path, refused):
    (path := tmp_path / "flags.py").write_text(NIM.format(line="pass").replace("np.int8", "bool"))
    assert 'flags.py", line 5: the field `heaps` is an array of bool' in refused(main, ["describe", str(path)])


@pytest.mark.slow
@pytest.mark.parametrize("way", ["counts", "list", "shuffled"])
def test_compare_follows_a_bag_and_names_only_the_true_difference(capsys, refused, way):
    main(["compare", BAG, f"{BAG}:Dishes", "--games", "10", "--rules-kwargs", f"{{way: {way}}}"])
    assert "They agree in 10 games of 200 moves" in capsys.readouterr().out
    flags = ["--rules-kwargs", f"{{way: {way}, bonus: 1}}", "--draws", "50000"]
    _, *differences = refused(main, ["compare", BAG, f"{BAG}:Dishes", *flags], status=1).strip().splitlines()
    assert len(differences) == 1 and "observation at [26]" in differences[0]  # the last mover's points


@pytest.mark.slow
def test_rules_may_name_their_axes_keep_score_and_show_their_fields(tmp_path):
    axes = {"axes": {"dish": 5, "colour": 5}, "move": ["dish", "colour"]}
    axes["observation"] = {"dishes": ["dish", "colour"], "rest": [3]}
    run = train(tmp_path / "run", "--env-id", BAG, "--env-kwargs", One(json.dumps(axes)), "--total-iterations 2")
    policy = load_policy(run)
    assert policy.agents[0].axes and policy.spec.keeps_score
    (games := Host(policy.spec, 1).open(1)).reset(game_seeds(1, 0))
    games.shows_all = True
    assert games.own_view(0, 0) == "60 left, [0 0]"
    for move in range(20):  # the last of which restarts it
        seat, wanted = move % 2, [0, 0]
        games.actions[0, seat] = action = games.obs[0, seat, :25].argmax()
        wanted[seat] = games.obs[0, seat, action]
        games.step()
        assert games.points[0].tolist() == wanted
    assert games.done[0]


@pytest.mark.slow
def test_rules_with_a_hidden_deck_are_searched_through_their_redeal(tmp_path):
    spec = describe(BAG, {"way": "shuffled", "redeals": True})
    (game := env(BAG, way="shuffled", redeals=True)).reset(seed=0)
    policy, before = load_policy(untrained(tmp_path, spec), simulations=8), game.states.copy()
    with warnings.catch_warnings(action="error", category=UserWarning):  # as it would warn of finding no worlds
        action = policy.act(seen := game.observe("a"), "a", game=game)
    assert spec.redeals and seen["action_mask"][action] and game.states == before


@pytest.mark.slow
def test_describe_tries_show():
    (finding,) = check_game(BAG, {"field": "pints"})
    assert "`show` failed" in finding and "bag_rules.py" in finding and "pints" in finding


@pytest.mark.slow
@pytest.mark.parametrize("way", ["counts", "list", "shuffled"])
def test_rules_with_a_bag_are_open_to_search_if_each_draw_is_shown(way):
    spec = examine(BAG, {"way": way}, flags={"perfect_information": True}).spec
    assert is_open(spec) == (way != "shuffled")
    assert is_open(spec) or "`start` draws something for `bag`" in spec.evidence["fair_copies"]
