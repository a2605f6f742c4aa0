"""The scheme follows the kind of game, and the pool serves every competitive kind."""

import shutil

import numpy as np
import pyspiel
import pytest
import torch
from conftest import ROOT, resume, scalars, settled, state_of, train

import ppo_selfplay
from arena import load_policy
from arena.games import describe
from arena.nn import Agent, Design
from arena.train import Batch, StrategyAverage, averaging

pytestmark = pytest.mark.usefixtures("no_figures")

KUHN, TRICKS = "openspiel/kuhn_poker", f"{ROOT}/examples/tricks.py:make"
PAIRS, SPEAKER = f"{ROOT}/examples/matching_pairs.py:MatchingPairs", "mpe/simple_speaker_listener"
GAMES = {  # kind, players, whether the finished player samples, average, memory, central critic
    "connect_four": ("open duel", "argmax", False, "none", False, False),
    "tennis_2t2p": ("open match", "argmax", False, "none", False, False),
    KUHN: ("bluff", "sample", True, "strategies", False, False),
    "openspiel/matrix_rps": ("bluff", "sample", True, "strategies", False, False),
    TRICKS: ("cards", "sample", True, "none", False, False),
    PAIRS: ("cards", "sample", True, "none", True, False),
    "running_with_scissors": ("scouting", "sample", True, "none", True, False),
    "openspiel/tiny_hanabi": ("team of turns", "argmax", False, "none", False, False),
    SPEAKER: ("team", "sample", True, "none", False, True),
    "CartPole-v1": ("alone", "argmax", False, "none", False, False),
}


@pytest.mark.parametrize("game", GAMES)
@pytest.mark.parametrize("script", ["ppo_selfplay", "ppo_pbt", "impala"])
def test_the_scheme_follows_the_game(script, game):
    setup = settled(script, "--env-id", game)
    args, (kind, players, samples, average, memory, critic) = setup.args, GAMES[game]
    assert (setup.spec.kind, args.opponent_actions, setup.design.samples) == (kind, players, samples)
    assert (args.policy_sharing, args.num_learning_policies, args.central_critic) == ("team", 1, critic)
    if script != "impala":
        assert (args.average, args.memory) == (average, memory)
    assert not any("Hint" in line for line in setup.notices)


@pytest.mark.parametrize(
    ("game", "flags", "expected"),
    [
        (KUHN, "--no-hidden-information", dict(opponent_actions="argmax", average="none", hidden_information=False)),
        (KUHN, "--opponent-actions argmax", dict(opponent_actions="argmax", average="strategies")),
        (KUHN, "--memory", dict(average="weights")),
        (KUHN, "--curriculum pfsp", dict(selfplay_recent_prob=0.8)),
        (PAIRS, "--no-memory", dict(memory=False)),
        (SPEAKER, "--no-central-critic", dict(central_critic=False)),
        (SPEAKER, "--fixed-opponents random", dict(policy_sharing="none")),
        ("tennis_2t2p", "--num-learning-policies 4", dict(policy_sharing="none")),
    ],
)
def test_each_part_of_a_scheme_can_be_changed(game, flags, expected):
    setup = settled("ppo_selfplay", "--env-id", game, flags)
    assert expected.items() <= vars(setup.args).items() and not any("Unused" in line for line in setup.notices)


def test_an_average_of_strategies_is_refused_with_a_memory(tmp_path, refused):
    assert "Give --average weights" in refused(train, tmp_path / "run", "--average strategies --memory")


@pytest.mark.parametrize("game", [KUHN, TRICKS])
def test_the_pools_flags_take_effect_together_on_a_game_that_hides_things(tmp_path, capsys, game):
    flags = "--size-population 2 --selfplay-recent-prob 0.4 --curriculum pfsp --fixed-opponents random"
    state = state_of(train(tmp_path / "run", "--env-id", game, flags, "--num-steps 24 --total-iterations 16"))
    assert min(state["parts"]["opponents"].values()) > 0 and "Unused" not in capsys.readouterr().out
    assert all(len(member["scores"]) for member in state["parts"]["population"]["members"])


@pytest.mark.parametrize(("flags", "share"), [("", 1), ("--no-learn-from-opponents", 0.5)])
def test_a_recent_opponent_that_samples_is_the_learner_and_all_its_moves_teach(tmp_path, monkeypatch, flags, share):
    sizes, update = [], ppo_selfplay.update
    monkeypatch.setattr(ppo_selfplay, "update", lambda *given: (sizes.append(len(given[2])), update(*given))[1])
    train(tmp_path / "run", "--env-id", KUHN, "--total-iterations 10", flags)
    assert sum(sizes) / (10 * 32 * 8) == pytest.approx(share, abs=0.04)


def positions(agent, *cards):
    obs = torch.zeros(len(cards), agent.layout.observation_size)
    obs[range(len(cards)), [2 + card for card in cards]] = 1
    return Batch(obs=obs, masks=torch.ones(len(cards), 2).bool(), seats=torch.zeros(len(cards)).long())


def betting(probability):
    agent = Agent(describe(KUHN), Design(32, 1))
    with torch.no_grad():
        agent.network.head.weight.zero_()
        agent.network.head.bias.copy_(torch.tensor([1 - probability, probability, 1]).log())
        agent.value_scale.std.fill_(1)
    return agent


def test_a_strategy_counts_by_its_weight_and_by_how_often_it_leads_to_a_position():
    torch.manual_seed(0)
    average = StrategyAverage(network := betting(0.5))
    average.add(betting(0.9), positions(network, 0, 0, 0, 1), weight=1)
    resumed = StrategyAverage(network)
    resumed.load_state_dict(average.state_dict())
    means = resumed.add(betting(0.1), batch := positions(network, 0, 1, 2), weight=2)
    expected = torch.tensor([(3 * 0.9 + 2 * 0.1) / 5, (0.9 + 2 * 0.1) / 3, 0.1])
    torch.testing.assert_close(means[:, 1], expected)
    for step in range(150):
        resumed.fit(1, step / 150)
    torch.testing.assert_close(network.evaluate(batch)[0].logits.exp()[:, 0, 1], expected, atol=0.01, rtol=0)


def test_a_full_table_keeps_the_positions_that_count_most(monkeypatch):
    monkeypatch.setattr(averaging, "MOST_BYTES", 160)  # two rows
    average = StrategyAverage(network := betting(0.5))
    average.add(betting(0.9), positions(network), weight=1)
    average.add(betting(0.9), positions(network, 0, 0, 1, 2, 2), weight=1)
    means = average.add(betting(0.3), positions(network, 0, 1, 2), weight=1)
    torch.testing.assert_close(means[:, 1], torch.tensor([0.7, 0.3, 0.7]))


def test_a_table_starts_as_its_network_and_learns_each_position_apart():
    agent = betting(0.8)
    game = pyspiel.load_game("kuhn_poker")
    obs = torch.tensor([game.new_initial_state().child(card).child(2).information_state_tensor(0) for card in (0, 1)])
    batch = Batch(obs=obs, masks=torch.ones(2, 2).bool(), seats=torch.zeros(2).long())
    agent.add_table()
    probs = agent.evaluate(batch)[0].logits.exp()[:, 0, 1]
    torch.testing.assert_close(probs, torch.tensor([0.8, 0.8]))
    probs[0].backward()
    assert agent.table.head.shape == (12, 3) and agent.table.head.grad.any(1).sum() == 1
    assert not hasattr(agent.frozen_copy(), "table")


def exploitability(run):
    policy, game = load_policy(run), pyspiel.load_game("kuhn_poker")
    states, table = [game.new_initial_state()], {}
    for state in states:
        states += [state.child(action) for action in state.legal_actions()]
        if (seat := state.current_player()) >= 0:
            probs = np.float64(policy.probs(np.float32(state.information_state_tensor()), seat, [1, 1]))
            table[state.information_state_string()] = list(enumerate(probs / probs.sum()))
    return pyspiel.exploitability(game, table)


@pytest.mark.slow
def test_kuhn_poker_nears_its_equilibrium_with_no_flags_but_a_limit(tmp_path):
    ppo_selfplay.main(
        ["--env-id", KUHN, "--total-timesteps", "2e6", "--num-threads", "1", "--run-dir", f"{tmp_path}/a"]
    )
    assert exploitability(tmp_path / "a") < 0.02  # random play has 0.46, and any pure strategy 0.08 or more


def test_a_run_that_averages_strategies_resumes_with_its_table(tmp_path):
    def counted(run):
        return state_of(run)["parts"]["population"]["members"][0]["parts"]["strategies"]["table"]["weights"]

    before = counted(run := train(tmp_path / "run", "--env-id", KUHN, "--total-iterations 6"))
    resume(run, "--total-iterations 7")
    assert len(before) == 12 and (counted(run) >= before).all() and counted(run).sum() < 1.5 * before.sum()


@pytest.mark.parametrize("again", ["--resume {run}", "--config {run}/args.yaml --run-dir {run}_again"])
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("hidden_information", dict(average="weights", policy_sharing="all", memory=False)),
        ("memory_and_critic", dict(average="none", hidden_information=False, opponent_actions="argmax", memory=True)),
    ],
)
def test_a_stored_run_keeps_the_scheme_that_it_had(tmp_path, name, expected, again):
    run = shutil.copytree(ROOT / "tests/fixtures/format_1" / name, tmp_path / "run")
    assert expected.items() <= vars(settled("ppo_selfplay", again.format(run=run)).args).items()


def test_a_run_takes_its_memory_from_the_one_that_it_starts_from(tmp_path):
    start = train(tmp_path / "run", "--env-id", PAIRS, "--no-memory --total-iterations 1 --num-workers 0")
    assert settled("ppo_selfplay", "--env-id", PAIRS, "--init-from", start).args.memory is False


def test_the_floor_pulls_on_a_move_that_the_entropy_has_lost():
    agent = betting(1e-9)
    distribution, _ = agent.evaluate(positions(agent, 0))
    bonuses = distribution.mean_log_prob(), distribution.entropy()
    pulls = [torch.autograd.grad(bonus, agent.network.head.bias, retain_graph=True)[0][1] for bonus in bonuses]
    assert pulls == pytest.approx([0.5, 0], abs=1e-6)


@pytest.mark.slow
def test_impala_trains_with_a_central_critic(tmp_path):
    flags = "--num-actors 1 --num-envs 4 --width 32 --total-iterations 3"
    run = train(tmp_path / "run", "--env-id", SPEAKER, flags, script="impala")
    (member,) = state_of(run)["parts"]["population"]["members"]
    assert member["agent"]["onlooker.network.head.bias"].any() and "losses/value_loss" in scalars(run)
