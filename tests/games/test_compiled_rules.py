"""A user's compiled rules, and the command that checks them."""

import numpy as np
import pyspiel
import pytest
from conftest import ROOT, train, untrained

from arena import load_policy
from arena.__main__ import main
from arena.games import Host, describe, game_seeds
from arena.games.pettingzoo_api import env
from arena.play import duels, load_player

pytestmark = pytest.mark.usefixtures("no_figures")

RACE, PYTHON_RACE = f"{ROOT}/tests/race_rules.py", f"{ROOT}/examples/dice_race.py:DiceRace"
NIM = """
import numpy as np
from gymnasium import spaces
from arena.games import rules
STATE = rules.state_type(__file__, [("heaps", np.int8, (2,))])
@rules.implements(rules.start, STATE)
def start(state):
    {line}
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
    ],
)
def test_a_fault_in_the_rules_is_reported_at_its_line(tmp_path, refused, line, cause):
    (path := tmp_path / f"nim_{len(line)}.py").write_text(NIM.format(line=line))
    message = refused(main, ["describe", str(path)])
    assert cause in message and f'{path.name}", line 8' in message and line in message and len(message) < 900
