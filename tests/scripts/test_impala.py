"""V-trace against arithmetic, OPRE's mixture, and whole runs of the actor-learner."""

import time
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from conftest import launch, resume, scalars, state_of, toy, train
from hypothesis import given
from hypothesis import strategies as st

import impala
from arena import load_policy
from arena.checks import ImpalaScript, impala_recipe
from arena.games import Host, all_observations, describe
from arena.nn import ActionDistribution, Agent, Critic, Mixture
from arena.train import Batch, SeatedGames, Seating, Streams

pytestmark = pytest.mark.usefixtures("no_figures")

SMALL = "--width 32 --memory-units 16 --num-actors 1 --num-envs 32 --num-steps 8"


def vtrace(values, rewards, ratios, **settings):
    """Of one track. The last value is the one to bootstrap from."""
    columns = dict(values=values, rewards=[99, *rewards], ratios=[*ratios, 99], tracks=[0] * len(values))
    rows = Batch(**{name: torch.tensor(column, dtype=torch.float64) for name, column in columns.items()})
    found = impala.vtrace(impala.Args(**settings), rows.sequences(len(values) + 2))
    return [column[0, : len(rewards)].tolist() for column in found]


def test_vtrace_by_hand():
    # Errors: 1 + 0.5 * 2 - 1 = 1, then 0 + 0.5 * 4 - 2 = 0, then 3 + 0.5 * 6 - 4 = 2.
    # Weighed by ratios clipped at 1.5: 0.5, 0 and 3. Passed back by 0.5 and ratios clipped at 1: 3, 1.5, 0.875.
    targets, advantages = vtrace([1, 2, 4, 6], [1, 0, 3], [0.5, 2, 4], gamma=0.5, gae_lambda=1, rho_clip=1.5)
    assert targets == [1 + 0.875, 2 + 1.5, 4 + 3]
    assert advantages == [0.5 * (1 + 0.5 * 3.5 - 1), 1.5 * (0 + 0.5 * 7 - 2), 1.5 * (3 + 0.5 * 6 - 4)]


@given(
    st.lists(st.tuples(st.floats(-9, 9), st.floats(-9, 9)), min_size=2, max_size=7), st.floats(0, 1), st.floats(0, 1)
)
def test_without_lag_it_is_the_lambda_return(steps, gamma, lam):
    values, rewards = [value for value, _ in steps], [reward for _, reward in steps[1:]]
    count = len(rewards)
    n_step = [sum(gamma**k * rewards[k] for k in range(n)) + gamma**n * values[n] for n in range(1, count + 1)]
    expected = sum((1 - lam) * lam**n * n_step[n] for n in range(count - 1)) + lam ** (count - 1) * n_step[-1]
    targets, advantages = vtrace(values, rewards, [1] * count, gamma=gamma, gae_lambda=lam)
    assert [targets[0], advantages[0] + values[0]] == pytest.approx([expected] * 2, abs=1e-9)


def rollouts(game, kwargs, count=1, **settings):
    """Args, an untrained agent for all seats, and its batches, as the learner would get them."""
    spec = describe(game, kwargs)
    args = impala.Args(**dict(width=16, num_envs=8, num_steps=4, policy_sharing="all", gamma=0.5) | settings)
    script = ImpalaScript(impala.__file__, "", impala.Args, impala_recipe)
    script.complete(args, spec)
    torch.manual_seed(0)
    agent, watched = Agent(spec, script.design(args)), all_observations(spec) if args.agent == "opre" else None
    seated = SeatedGames(args, Host(spec, 8, 0), Seating.of(args, spec), 0, np.random.default_rng(0), watched)
    seated.seat_learners([0])
    streams, owed, batches = Streams(seated.games), np.zeros_like(seated.games.rewards), []
    for _ in range(count):
        impala.play_rollout(args, seated, streams, owed, [agent])
        batches.append(Batch(**{name: torch.from_numpy(column) for name, column in streams.take()[0].items()}))
    return args, agent, batches


@pytest.mark.parametrize("both_flags", [False, True])
def test_a_time_limit_bootstraps_unless_it_also_terminates(both_flags):
    args, agent, (batch,) = rollouts(toy("time_limit"), {"both_flags": both_flags})
    agent.value_scale.mean.fill_(6)  # with no spread yet, every value is this
    stays = batch.actions[::2, 0] == 1
    assert 0 < stays.sum() < len(stays) == 32
    targets = impala.impala_loss(args, agent, batch, 0)[1]
    assert targets.tolist() == pytest.approx(torch.where(stays, 1 if both_flags else 1 + 0.5 * 6, 2).tolist(), abs=1e-4)


def test_a_decision_waits_through_rollouts_for_all_that_it_is_paid():
    args, agent, batches = rollouts(toy("long_wait"), {"length": 9}, 3, opening_moves=0)
    first, second, third = (batch[torch.where(batch.seats == 0)[0]] for batch in batches)
    assert len(first) == len(second) == 8 and torch.equal(first.logprobs, second.logprobs)
    ends = third.terminated.nonzero()[:, 0]
    assert third.rewards[ends].tolist() == pytest.approx(torch.where(first.actions[:, 0] == 1, 1, 0.3).tolist())
    assert torch.equal(third.logprobs[ends - 1], first.logprobs)


def test_all_ranks_take_as_many_actors_as_the_smallest_share_of_a_machine_allows(monkeypatch):
    monkeypatch.setattr(impala.ranks, "usable_cores", lambda: 12)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "3")
    assert impala_recipe(impala.Args(), game := describe(toy("bait")))["num_actors"] == 4
    monkeypatch.setattr(impala.ranks, "gather", lambda own: [own, 3])
    assert impala_recipe(impala.Args(), game)["num_actors"] == 3


def test_a_new_member_gets_none_of_the_last_ones_rows():
    streams, here = Streams(SimpleNamespace(acting=np.zeros((1, 1)))), (np.zeros(1, int),) * 2
    taken = []
    for step, member in enumerate([0, 0, 1]):
        streams.begin([member])
        streams.record(0, here, obs=np.array([step]))
        taken.append(streams.take()[0]["obs"].tolist())
    assert taken == [[0], [0, 1], [2]]


def test_a_mixture_of_branches_draws_one_option_for_all_of_them():
    layout = describe(toy("branches")).layout
    outputs = torch.tensor([[50.0, 0, 0, 0, 50, 0, 0, 0], [0, 50, 0, 0, 0, 0, 50, 0]]).repeat(2000, 1)
    options = ActionDistribution(layout, outputs, torch.ones_like(outputs, dtype=torch.bool), torch.zeros(0))
    mixture = Mixture(options, torch.tensor([0.25, 0.75]).log().expand(2000, 2), torch.zeros(2000, 2))
    torch.manual_seed(0)
    actions = mixture.sample()
    assert actions.unique(dim=0).tolist() == [[0, 0], [1, 2]] and actions[:, 0].float().mean() == pytest.approx(
        0.75, abs=0.04
    )
    assert mixture.log_prob(actions).exp().tolist() == pytest.approx((0.25 + 0.5 * actions[:, 0]).tolist())


def test_a_mixtures_continuous_action_is_its_likeliest_options_and_not_between_them():
    layout = describe(toy("aim")).layout
    outputs = torch.tensor([[0, 0, 0, -0.5, 1], [0, 0, 0, 0.5, -1]])
    options = ActionDistribution(layout, outputs, torch.ones_like(outputs, dtype=torch.bool), torch.zeros(2))
    assert Mixture(options, torch.tensor([[0.4, 0.6]]).log(), torch.zeros(1, 2)).mode()[0, 1:].tolist() == [0.5, -1]


def test_a_mixtures_argmax_over_branches_is_an_action_that_some_option_plays():
    outputs = 50 * torch.tensor([[1.0, 0, 0, 0, 1, 0, 0, 0], [0, 1, 0, 0, 0, 1, 0, 0], [0, 0, 1, 0, 0, 1, 0, 0]])
    options = ActionDistribution(describe(toy("branches")).layout, outputs, outputs >= 0, torch.zeros(0))
    assert Mixture(options, torch.tensor([[0.4, 0.3, 0.3]]).log(), torch.zeros(1, 3)).mode().tolist() == [[0, 0]]


def test_q_sees_the_co_players_and_teaches_p():
    args, agent, (batch,) = rollouts(toy("secret_prize"), {}, agent="opre", num_options=2, kl_coef=1, option_coef=0)
    agent.add_critic(q := Critic(agent.spec, all_observations(agent.spec), 16, 0, 2, own=False))
    own = torch.arange(8) // 4 == batch.seats[:, None]
    before, changed = (q(batch.global_states + flags, batch.seats)[0] for flags in (0, own))
    assert torch.equal(before, changed) and not torch.equal(before, q(batch.global_states + ~own, batch.seats)[0])

    with torch.no_grad():
        q.network.head.weight.zero_(), agent.network.head.weight.zero_()
        q.network.head.bias[:2] = torch.tensor([0.9, 0.1]).log()
    acting, *_ = agent.unroll(batch)
    _, _, loss, _ = impala.weigh_options(args, agent, acting, batch, torch.ones(len(batch), dtype=torch.bool))
    assert loss.item() == pytest.approx(0.9 * np.log(0.9 / 0.5) + 0.1 * np.log(0.1 / 0.5), abs=1e-5)
    loss.backward()
    assert agent.network.head.bias.grad[[2, 6]].tolist() == pytest.approx([0.5 - 0.9, 0.5 - 0.1], abs=1e-5)


@pytest.mark.parametrize("agent", ["vtrace", "opre"])
@pytest.mark.slow
def test_independent_agents_learn_turns_in_any_order_with_a_bounded_lag(tmp_path, agent):
    flags = (
        "--env-id",
        toy("odd_turns"),
        "--num-learning-policies all --total-iterations 40 --num-minibatches 2 --learning-rate 1e-2 --agent",
        agent,
    )
    run = train(tmp_path / "run", SMALL, *flags, script="impala")
    for number in range(3):
        policy = load_policy(max(run.glob(f"pool/policy_{number}/member_0/*.pt")))
        assert [policy.act(state, "player_0", sample=False) for state in (0, 1)] == [1, 0]
    curves = scalars(run)
    assert max(lag for _, lag in curves["charts/policy_lag"]) == 1
    assert 0 < max(share for _, share in curves["losses/clipped_ratios"]) < 1


def test_members_take_turns_against_the_pool_and_a_run_resumes(tmp_path):
    flags = (
        "--num-learning-policies 1 --size-population 2 --iterations-per-reload 2 --queue-size 1 --total-iterations 8"
    )
    resume(run := train(tmp_path / "run", SMALL, flags, script="impala"), "--total-iterations 12", script="impala")
    assert [member["iterations"] for member in state_of(run)["parts"]["population"]["members"]] == [6, 6]
    curves = scalars(run)
    assert "selfplay/score_vs_recent" in curves and "rating/policy_0/member_1" in curves
    assert {lag for _, lag in curves["charts/policy_lag"]} == {0}  # the actor waits for new weights


@pytest.mark.slow
def test_a_dead_actor_stops_the_run_with_the_cause_and_it_is_saved(tmp_path):
    process = launch(
        "impala",
        SMALL,
        "--env-id",
        toy("bait"),
        "--iterations-per-reload 2 --max-seconds 100 --run-dir",
        tmp_path / "run",
    )
    while not list(tmp_path.glob("run/pool/*/*/iteration_000004.pt")):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.05)
    next(child for child in psutil.Process(process.pid).children() if "spawn_main" in str(child.cmdline())).kill()
    output = process.communicate(timeout=60)[0]
    assert process.returncode == 1 and "actor 0 was killed by SIGKILL" in output and "Traceback" not in output
    assert state_of(tmp_path / "run")["iteration"] >= 4
