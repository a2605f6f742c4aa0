"""Games from every source, their traits, and what happens when they misbehave."""

import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pettingzoo
import psutil
import pytest
from conftest import ROOT, TINY, One, resume, scalars, state_of, toy, train

import ppo_selfplay
from arena import load_policy
from arena.errors import UserError
from arena.games.adapters.sources import make_adapter
from arena.games.examining.probe import describe
from arena.games.stepping.host import Host, game_seeds
from arena.games.traits import declared
from arena.play.players import find, player_that

pytestmark = pytest.mark.usefixtures("no_figures")

FAMILIES = {  # id: (arguments, kind of observation, competitive, number of teams)
    "classic/rps": ("{}", "vector", True, 2),
    "classic/go": ("{board_size: 5}", "board", True, 2),
    "classic/leduc_holdem": ("{}", "vector", True, 2),
    "classic/hanabi": ("{}", "vector", False, 1),
    "mpe/simple_tag": ("{}", "vector", True, 2),
    "mpe/simple_spread": ("{continuous_actions: true}", "vector", False, 1),
    "mpe/simple_speaker_listener": ("{}", "vector", False, 1),
    "butterfly/knights_archers_zombies": ("{}", "vector", False, 1),
    "butterfly/cooperative_pong": ("{max_cycles: 20}", "picture", False, 1),
    "sisl/multiwalker": ("{}", "vector", False, 1),
    "magent2/battle": ("{map_size: 16, max_cycles: 20}", "board", True, 2),
    "atari/pong": ("{}", "picture", True, 2),
    "PongNoFrameskip-v4": ("{}", "picture", False, 1),
    "Pendulum-v1": ("{}", "vector", False, 1),
    "openspiel/hex": ("{board_size: 4}", "board", True, 2),
    "openspiel/kuhn_poker": ("{players: 3}", "vector", True, 3),
    "openspiel/goofspiel": ("{num_cards: 4}", "vector", True, 2),
    "openspiel/matrix_pd": ("{}", "vector", False, 1),
    "tennis_2t2p": ("{}", "vector", True, 2),
    "examples/tricks.py:make": ("{}", "vector", True, 2),
}


@pytest.mark.parametrize("env_id", FAMILIES)
@pytest.mark.slow
def test_every_family_trains_resumes_and_plays_as_it_trained(tmp_path, monkeypatch, env_id):
    kwargs, *traits = FAMILIES[env_id]
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr("arena.train.evaluator.LEAST_FINAL_EFFORT", 0)
    monkeypatch.setattr("arena.games.examining.survey.ATARI_FRAMES", 300)
    run = train(
        tmp_path / "run",
        "--env-id",
        env_id,
        "--env-kwargs",
        One(kwargs),
        "--num-envs 2 --num-workers 0 --total-iterations 1",
    )
    resume(run, "--total-iterations 2")
    policy = load_policy(run)
    spec = policy.spec
    assert state_of(run)["timesteps"] == 32
    assert [spec.layout.kind, spec.competitive, len(set(spec.teams))] == traits

    # The batch that training uses and a user's own loop around load_policy must choose the same actions.
    with Host(spec, 1, 0) as host:
        games, player = host.open(1), player_that(policy.agents, False)
        games.reset(np.array([5]))
        game = None if spec.fast else make_adapter(spec.env_id, spec.env_kwargs | spec.frame_ready_kwargs)
        views = game and game.reset(random.Random(5).getrandbits(31)).views
        for _ in range(6):
            where = find(games.acting)
            games.actions[where] = player.act(games, where)
            for _ in range(spec.layout.frames.get("skip", 1)):
                views = views or {seat: games.view(0, seat) for seat in where[1]}
                actions = {seat: policy.act(view[0], spec.seats[seat], view[1], False) for seat, view in views.items()}
                for seat, action in actions.items():
                    np.testing.assert_allclose(action, spec.layout.read_action(seat, games.actions[0, seat]), atol=1e-5)
                views = game and game.step(actions).views
            games.step()
            if games.done[0]:
                break


def test_atari_frames_are_supersuits(monkeypatch):
    import ale_py
    import supersuit

    monkeypatch.setattr("arena.games.examining.survey.ATARI_FRAMES", 300)
    theirs = pettingzoo.make("parallel", "atari/pong", auto_rom_install_path=ale_py.__path__[0])
    theirs = supersuit.frame_skip_v0(supersuit.max_observation_v0(theirs, 2), 4)
    theirs = supersuit.frame_stack_v1(supersuit.resize_v1(supersuit.color_reduction_v0(theirs, "full"), 84, 84), 4)
    with Host(describe("atari/pong"), 1, 0) as host:
        games = host.open(1)
        games.reset(np.array([5]))
        seen, _ = theirs.reset(seed=random.Random(5).getrandbits(31))
        for step in range(40):
            assert (games.obs[0, 0].reshape(84, 84, 4) == seen["first_0"]).all()
            games.actions[:] = step % 6
            games.step()
            seen, *_ = theirs.step(dict.fromkeys(theirs.agents, step % 6))


def test_pictures_that_need_rendering_get_it():
    assert describe("butterfly/pistonball", {"n_pistons": 4}).frame_ready_kwargs == {"render_mode": "rgb_array"}


def test_open_spiel_pays_what_its_states_return():
    spec = replace(describe("openspiel/kuhn_poker"), small_tree=False)
    games = Host(spec, 200, 0).open(200)
    games.reset(game_seeds(200, 0))
    assert spec.layout.vector_size == 11 and not spec.suits_openings
    for _ in range(2):
        games.actions[:] = 1
        games.step()
    assert games.done.all() and set(map(tuple, games.returns)) == {(2, -2), (-2, 2)}
    assert abs(games.returns[:, 0].mean()) < 0.5


def test_the_number_of_workers_changes_nothing():
    spec, traces = describe("classic/leduc_holdem"), []
    for workers in (0, 2):
        with Host(spec, 5, workers) as host:
            batches, rng, trace = [host.open(5), host.open(3)], np.random.default_rng(0), []
            for index, games in enumerate(batches):
                games.reset(game_seeds(games.size, index))
            for games in batches * 15:
                games.actions[games.acting] = spec.layout.random_actions(games.mask[games.acting], rng)
                games.step()
                trace.append([games.obs[games.acting], games.rewards.copy(), games.done.copy()])
        traces.append(trace)
    np.testing.assert_equal(*traces)


@pytest.mark.parametrize(
    ("fault", "workers", "cause"),
    [
        ("raises", 0, "the dice fell off the table"),
        ("raises", 2, "toy_games.py"),
        ("hangs", 0, "time.sleep(60)"),
        ("hangs", 1, "it hung"),
        ("nan", 0, "observation holds NaN"),
        ("reward", 0, "reward is nan"),
        ("shape", 0, "shape (3,), but its space says (2,)"),
        ("dies", 1, "killed by SIGKILL"),
    ],
)
@pytest.mark.slow
def test_a_failing_game_is_named_and_the_run_is_saved(tmp_path, monkeypatch, refused, fault, workers, cause):
    update, trigger = ppo_selfplay.update, tmp_path / "trigger"
    monkeypatch.setattr(ppo_selfplay, "update", lambda *arguments: trigger.touch() or update(*arguments))
    kwargs = One(f"{{fault: {fault}, trigger: '{trigger}'}}")
    flags = (
        f"--num-workers {workers} --game-timeout 1 --total-iterations 5 --env-id",
        toy("Faulty"),
        "--env-kwargs",
        kwargs,
    )
    message = refused(train, tmp_path / "run", *flags, status=1)
    assert cause in message and "Faulty" in message and (fault == "dies" or "seat player_0" in message)
    assert state_of(tmp_path / "run")["iteration"] == 1
    assert not [child for child in psutil.Process().children() if "spawn_main" in " ".join(child.cmdline())]


@pytest.mark.parametrize(
    ("game", "cause"),
    [("words_seen", "not supported"), ("nothing", "defines no")],
)
def test_a_game_that_cannot_be_learnt_correctly_is_refused(game, cause):
    with pytest.raises(UserError, match=cause):
        describe(toy(game))


def test_teams_can_be_overridden():
    spec = describe(toy("teams"))
    for given in (["0", "1", "0", "1"], ["red_0,blue_0", "red_1,blue_1"]):
        assert declared({"teams": given}, spec.seats, "")["teams"].value == [0, 1, 0, 1]
    with pytest.raises(UserError, match="blue_1 is on no team"):
        declared({"teams": ["red", "blue_0"]}, spec.seats, "")


@pytest.mark.parametrize("env_id", ["envs/game.py:make", "envs.game:make"])
def test_a_users_game_may_live_in_a_folder_called_envs(tmp_path, env_id):
    (tmp_path / "envs").mkdir()
    (tmp_path / "envs/rules.py").write_text("NAME = 'CartPole-v1'")
    (tmp_path / "envs/game.py").write_text(
        "import gymnasium\nfrom envs.rules import NAME\nmake = lambda: gymnasium.make(NAME)"
    )
    flags = ["--env-id", env_id, "--num-workers", "1", "--total-iterations", "1", *TINY]
    subprocess.run([sys.executable, ROOT / "ppo_selfplay.py", *flags], cwd=tmp_path, check=True)
    assert load_policy(next(tmp_path.glob("runs/*"))).act(np.zeros(4)) in (0, 1)


@pytest.mark.parametrize("env_id", ["connect_four", "classic/tictactoe"])
def test_capture_video_puts_an_animation_in_tensorboard(tmp_path, env_id):
    run = train(tmp_path / "run", "--capture-video --total-iterations 2 --num-workers 0 --env-id", env_id)
    assert "video/self_play" in scalars(run)
    assert b"GIF89a" in next(run.glob("events.*")).read_bytes()


def test_kuhn_pokers_tree_has_58_histories():
    game, histories = make_adapter("openspiel/kuhn_poker", {}), 1 + 3 + 6 * 9  # each of six deals is bet in nine states
    assert game.is_smaller_than(histories) and not game.is_smaller_than(histories - 1)


def test_a_small_tree_plays_as_open_spiel_does():
    spec, rng = describe("openspiel/leduc_poker"), np.random.default_rng(0)
    games, cards = Host(spec, 600).open(600), []
    games.reset(game_seeds(600, 0))
    games.restarts, live = False, np.ones(600, bool)
    assert spec.small_tree and not describe("openspiel/tic_tac_toe").small_tree
    while live.any():
        where = find(games.acting & live[:, None])
        games.actions[where] = spec.layout.random_actions(games.mask[where], rng)
        seen, masks, before = games.obs[where], games.mask[where], games.positions(where[0])
        games.step(live)
        for row, (state, after) in enumerate(zip(before, games.positions(where[0]), strict=True)):
            game, seat = where[0][row], where[1][row]
            assert [seat, *seen[row], *masks[row]] == [
                state.current_player(),
                *state.information_state_tensor(),
                *state.legal_actions_mask(),
            ]
            assert after.history()[: len(state.history()) + 1] == [*state.history(), games.actions[game, seat, 0]]
            assert games.done[game] == after.is_terminal() and games.returns[game].tolist() == after.returns()
            cards += after.history()[:2] * after.is_terminal()
        live &= ~games.done
    assert np.bincount(cards) == pytest.approx([200] * 6, abs=45)
