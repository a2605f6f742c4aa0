import numpy as np
import pettingzoo
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test

from arena.games.adapters.sources import BUILT_IN, make_adapter
from arena.games.examining.probe import describe
from arena.games.pettingzoo_api import env, parallel_env
from arena.games.stepping.host import Host, game_seeds
from arena.play.loading import load_player
from arena.play.matches import duels

DRAWN_GAME = [int(column) - 1 for column in "121212212121343434434343565656656565777777"]


def test_connect_four_agrees_with_pettingzoo_move_by_move():
    theirs, ours, rng = pettingzoo.make("aec", "classic/connect_four"), env("connect_four"), np.random.default_rng(0)
    games = Host(describe("connect_four"), 1).open(1)
    games.reset(game_seeds(1, 0))
    results = set()
    for episode in range(150):
        theirs.reset(), ours.reset()
        for ply in range(42):
            for agent in theirs.agents:
                np.testing.assert_equal(ours.observe(agent), theirs.observe(agent))
            seat, seen = theirs.agents.index(theirs.agent_selection), theirs.observe(theirs.agent_selection)
            assert games.acting[0].tolist() == [seat == 0, seat == 1]
            np.testing.assert_equal(games.view(0, seat)[0], seen)
            action = rng.choice(np.flatnonzero(seen["action_mask"])) if episode else DRAWN_GAME[ply]
            games.actions[0, seat] = action
            theirs.step(action), ours.step(action), games.step()
            assert games.rewards[0].tolist() == list(theirs.rewards.values()) == list(ours.rewards.values())
            assert games.terminated[0].tolist() == list(theirs.terminations.values())
            if games.done[0]:
                results.add(games.rewards[0, 0])
                break
    assert results == {-1, 0, 1}


@pytest.mark.parametrize("env_id", ["connect_four", "classic/connect_four"])
def test_openings_vary_never_end_a_game_and_are_not_counted(env_id):
    with Host(describe(env_id), 150, 0) as host:
        games = host.open(150)
        games.reset(game_seeds(150, 0), (0, 12))
    assert set(games.obs[games.acting].sum(1)) == set(range(13))
    assert (games.acting.sum(1) == 1).all() and not games.lengths.any() and not games.done.any()


def test_neighbouring_seeds_share_no_stream():
    seeds = np.concatenate([game_seeds(100, *stream) for stream in [(1,), (2,), (1, 0), (1, 1), (2, 0)]])
    assert len(set(seeds)) == 500


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("env_id", BUILT_IN)
def test_built_in_games_pass_pettingzoos_own_tests(env_id):
    api_test(env(env_id), num_cycles=200)
    seed_test(lambda: env(env_id))
    if not describe(env_id).turn_based:
        parallel_api_test(parallel_env(env_id), num_cycles=200)
        parallel_seed_test(lambda: parallel_env(env_id))
    game = env(env_id, render_mode="rgb_array")
    game.reset(seed=0)
    assert len(np.unique(game.render().reshape(-1, 3), axis=0)) > 1


@pytest.mark.parametrize("env_id", ["tennis_2t1p", "tennis_2t2p"])
def test_the_tennis_bot_wins_95_percent_against_random_play(env_id):
    spec = describe(env_id)
    scores, _ = duels(Host(spec, 1), [load_player(name, spec) for name in ("bot", "random")], [(0, 1)], range(1000), 0)
    assert (scores == 1).mean() >= 0.95


def test_tennis_is_mirrored_and_pays_only_for_the_point():
    game = parallel_env("tennis_2t1p")
    seen, _ = game.reset(seed=3)
    while game.agents:
        left, right = seen.values()
        assert left[[0, 1, 2, 3, 5, 6]].tolist() == (right[[0, 1, 2, 3, 6, 5]] * [-1, 1, -1, 1, 1, 1]).tolist()
        seen, rewards, *_ = game.step({"left_0": 1, "right_0": 2})
        assert sorted(rewards.values()) == ([0, 0] if game.agents else [-1, 1])
    assert rewards["left_0"] == np.sign(seen["left_0"][0])  # the ball passed the far baseline


@pytest.mark.parametrize("name", ["euchre", "gin_rummy", "goofspiel", "pig", "python_liars_poker"])
def test_an_open_spiel_game_is_observed_as_its_own_states_would_show_it(name):
    game, rng = make_adapter(f"openspiel/{name}", {}), np.random.default_rng(0)
    has_history = game.env.get_type().provides_information_state_tensor
    step, compared = game.reset(0), 0
    while step.views and compared < 40:
        for seat, (observation, _) in step.views.items():
            own = game.state.information_state_tensor if has_history else game.state.observation_tensor
            assert observation.tolist() == np.float32(own(seat)).tolist()
            compared += 1
        step = game.step({seat: rng.choice(np.flatnonzero(mask)) for seat, (_, mask) in step.views.items()})
    assert compared > 2
