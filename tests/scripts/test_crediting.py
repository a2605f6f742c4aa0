"""Whole runs on tiny games, one for each shape, that only the right crediting solves."""

import numpy as np
import pettingzoo
import pytest
from conftest import One, settled, state_of, toy, train

from arena import load_policy

pytestmark = pytest.mark.usefixtures("no_figures")


def learn(tmp_path, game, flags="--policy-sharing all", kwargs="{}"):
    common = "--total-iterations 18 --learning-rate 5e-3 --ent-coef 0.01 --update-epochs 2 --num-workers 0"
    return load_policy(train(tmp_path / "run", "--env-id", toy(game), "--env-kwargs", One(kwargs), common, flags))


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.slow
def test_a_reward_on_another_seats_move_counts_at_any_scale(tmp_path, scale):
    assert learn(tmp_path, "bait", "", f"{{scale: {scale}}}").probs(0, "player_0")[1] > 0.9


@pytest.mark.parametrize(("par", "choice"), [("", 0), ("--par-return 0", 1)])
@pytest.mark.parametrize(
    ("script", "flags"),
    [
        ("ppo_selfplay", "--total-iterations 18"),
        ("ppo_pbt", "--total-iterations 48 --size-population 2 --iterations-per-reload 12 --no-selection"),
        ("impala", "--total-iterations 40 --num-envs 16 --num-steps 8 --num-actors 1 --width 32"),
    ],
)
@pytest.mark.slow
def test_rivals_whom_the_end_costs_do_not_put_it_off(tmp_path, script, flags, par, choice):
    common = "--gamma 0.8 --opening-moves 0 --learning-rate 5e-3 --ent-coef 0.01 --num-workers 0"
    run = train(tmp_path / "run", "--env-id", toy("costly_end"), common, flags, par, script=script)
    assert load_policy(run).probs(0, "player_0")[choice] > 0.8


@pytest.mark.parametrize(
    ("game", "kwargs", "flags", "par"),
    [
        ("costly_end", "{}", "", -2),
        ("costly_end", "{shift: 0}", "", 0),
        ("costly_end", "{shift: 2}", "", 0),  # hurrying does no such harm
        ("costly_end", "{}", "--competitive False", 0),  # partners may be meant to survive
        ("costly_end", "{}", "--clip-rewards True", 0),
        ("bait", "{}", "", 0),
    ],
)
def test_par_is_a_loss_that_only_the_end_pays_to_rivals(game, kwargs, flags, par):
    assert settled("ppo_selfplay", "--env-id", toy(game), "--env-kwargs", One(kwargs), flags).args.par_return == par


def test_turns_may_come_in_any_order(tmp_path):
    policy = learn(tmp_path, "odd_turns")
    assert [policy.act(state, "player_0", sample=False) for state in (0, 1)] == [1, 0]


def test_each_seat_learns_from_its_own_reward(tmp_path):
    policy = learn(tmp_path, "dilemma", "--num-learning-policies all")
    assert not policy.spec.competitive
    assert min(policy.probs(0, seat)[1] for seat in policy.spec.seats) > 0.9


def test_a_team_learns_each_of_its_seats(tmp_path):
    policy = learn(tmp_path, "teams", "--policy-sharing team")
    assert policy.spec.teams == [0, 0, 1, 1]
    assert [policy.act(0, seat, sample=False) for seat in policy.spec.seats] == [1, 0, 1, 0]


@pytest.mark.parametrize("flags", ["--policy-sharing all", "--num-learning-policies all --no-shuffle-seats"])
@pytest.mark.slow
def test_partners_with_different_spaces_agree_on_a_code(tmp_path, flags):
    policy = learn(
        tmp_path,
        "signalling",
        flags + " --total-iterations 120 --learning-rate 3e-3 --ent-coef 0.2",
    )
    assert policy.spec.teams == [0, 0] and len(policy.probs(np.zeros(2), "speaker_0")) == 2
    for secret in (0, 1):
        word = policy.act(np.array([secret, 0]), "speaker_0", sample=False)
        assert policy.act(1 + word, "listener_0", sample=False) == 2 * secret


def test_the_dead_earn_nothing_more(tmp_path):
    assert learn(tmp_path, "mortal").probs(0, "player_1")[1] > 0.9


def test_a_latecomer_learns(tmp_path):
    policy = learn(tmp_path, "latecomer")
    assert [policy.act(2, seat, sample=False) for seat in policy.spec.seats] == [0, 1]


@pytest.mark.parametrize(("both_flags", "best"), [(False, 1), (True, 0)])
def test_a_time_limit_bootstraps_unless_it_also_terminates(tmp_path, both_flags, best):
    assert (
        learn(tmp_path, "time_limit", "--gamma 0.9 --total-iterations 25", f"{{both_flags: {both_flags}}}").probs(0)[
            best
        ]
        > 0.9
    )


@pytest.mark.parametrize("flags", ["", "--num-learning-policies all"])
@pytest.mark.slow
def test_an_episode_may_outlast_many_reloads(tmp_path, flags):
    flags += " --size-population 2 --iterations-per-reload 1 --num-steps 3 --num-envs 24 --total-iterations 190"
    assert learn(tmp_path, "long_wait", flags + " --update-epochs 1", "{length: 9}").probs(0, "player_0")[1] > 0.8


def test_branches_have_starts_and_masks_of_their_own(tmp_path):
    policy = learn(tmp_path, "branches")
    for secret in (0, 1):
        action = policy.act({"a": (5 + secret, [3, 4])}, None, action_mask=[1, 1, 1, 1, 1, 0], sample=False)
        assert action.tolist() == [1 + secret, 1]


def test_continuous_and_discrete_seats_share_a_policy_and_keep_their_bounds(tmp_path):
    policy = learn(tmp_path, "aim", "--policy-sharing all --total-iterations 40 --hidden-information")
    assert policy.act(0, "archer_0", sample=False).tolist() == pytest.approx([17, 20], abs=0.6)
    assert policy.act(0, "judge_0", sample=False) == 8


def test_seats_that_see_one_picture_are_told_apart(tmp_path):
    policy = learn(
        tmp_path,
        "same_picture",
        "--policy-sharing all --num-steps 2 --total-iterations 60 --learning-rate 2e-3 --ent-coef 0.3",
    )
    for secret in (0, 1):
        policy.reset()
        picture = np.full((40, 40, 3), 200 * secret, np.uint8)
        assert [policy.act(picture, seat, sample=False) for seat in policy.spec.seats] == [secret, 1 - secret]


def test_self_play_learns_tic_tac_toe(tmp_path):
    flags = "--num-workers 0 --num-envs 64 --width 64 --total-timesteps 50000 --learning-rate 1e-2 --update-epochs 4"
    run = train(tmp_path / "run", "--env-id classic/tictactoe", flags)
    policy, game, rng, results = (
        load_policy(run),
        pettingzoo.make("aec", "classic/tictactoe"),
        np.random.default_rng(0),
        [],
    )
    for episode in range(300):
        game.reset()
        ours = game.possible_agents[episode % 2]
        while not any(game.terminations.values()):
            seen = game.observe(agent := game.agent_selection)
            game.step(policy.act(seen, agent) if agent == ours else rng.choice(np.flatnonzero(seen["action_mask"])))
        results.append(game.rewards[ours])
    assert np.mean(results) > 0.8  # random play gets 0, and perfect play about 0.9
    assert state_of(run)["parts"]["ladder"]["ratings"]["policy_0/member_0"] > 150
