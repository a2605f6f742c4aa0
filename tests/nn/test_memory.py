"""Policies that remember: each seat keeps its own memory, wherever it plays."""

import itertools

import numpy as np
import onnxruntime
import pyspiel
import pytest
import torch
from conftest import ROOT, One, resume, state_of, toy, train, untrained, words

import ppo_selfplay
from arena import load_policy
from arena.__main__ import main
from arena.common.user_code import load_object
from arena.games import Host, all_observations, describe, game_seeds
from arena.nn import Agent, Critic, Design
from arena.nn.forecast import Forecast
from arena.play import NetworkPlayer, find
from arena.play.decisions import exact_exploitability
from arena.play.loading import load_agents
from arena.play.mixtures import Trained
from arena.tools.play._human_game import HumanGame
from arena.train import Batch
from arena_utils import load_file

pytestmark = pytest.mark.usefixtures("no_figures")

CUE, PAIRS = f"{ROOT}/examples/cue.py:Cue", f"{ROOT}/examples/matching_pairs.py:MatchingPairs"


def share_right(policy, episodes=60):
    game, paid = load_object(CUE)(delay=3), 0
    for seed in range(episodes):
        game.reset(seed), policy.reset()
        while not game.last()[2]:
            game.step(policy.act(game.last()[0], game.agent_selection))
            paid += sum(game.rewards.values())
    return paid / episodes / 2


@pytest.mark.parametrize(("flag", "least", "most"), [("--memory", 0.9, 1), ("--no-memory", 0.1, 0.4)])
def test_a_cue_is_repeated_with_a_memory_and_guessed_without(tmp_path, flag, least, most):
    flags = "--policy-sharing all --num-steps 16 --total-iterations 25 --update-epochs 3 --num-workers 0", flag
    run = train(tmp_path / "run", "--env-id", CUE, "--env-kwargs", One("{delay: 3}"), *flags)
    assert least <= share_right(load_policy(run)) <= most


@pytest.mark.parametrize(
    ("game", "flags"),
    [
        (PAIRS, "--size-population 2 --num-steps 3"),  # decisions are carried, against opponents that change
        (CUE, "--num-learning-policies all --size-population 2 --num-steps 5 --central-critic"),
        (toy("mortal"), "--policy-sharing all"),
        (toy("aim"), "--policy-sharing all --central-critic"),
        (toy("same_picture"), "--policy-sharing all --num-envs 4 --central-critic"),
        ("connect_four", f"--network {ROOT}/examples/network.py:Convolutional"),
        ("upset_downset", '--env-kwargs {"n":4}'),
    ],
)
def test_training_through_time_finds_what_acting_step_by_step_did(tmp_path, monkeypatch, game, flags):
    errors = []

    def compare(args, member, batch, *_):
        if len(batch):
            with torch.no_grad():
                for rows in batch.shuffled_tracks().tensor_split(2):
                    mb = batch[rows]
                    distribution, *_ = member.agent.unroll(mb)
                    errors.extend((distribution.log_prob(mb.actions) - mb.logprobs).abs().tolist())
        return {}

    def make_member(*given, make=ppo_selfplay.make_member):
        agent = (member := make(*given)).agent
        with torch.no_grad():
            (agent.sequel or agent.network).head.weight.normal_(0, 0.3)
            agent.core.out.weight.normal_()
        return member

    monkeypatch.setattr(ppo_selfplay, "update", compare)
    monkeypatch.setattr(ppo_selfplay, "make_member", make_member)
    train(tmp_path / "run", "--env-id", game, "--memory --total-iterations 7 --num-workers 0", flags)
    assert len(errors) > 100 and max(errors) < 1e-3


def test_a_shuffle_keeps_each_track_together_and_in_order():
    batch = Batch(obs=torch.arange(12), tracks=torch.tensor([7, 3, 9] * 4))
    orders = {tuple(batch.shuffled_tracks().tolist()) for _ in range(60)}
    assert orders == {sum(order, ()) for order in itertools.permutations([(0, 3, 6, 9), (1, 4, 7, 10), (2, 5, 8, 11)])}


def test_a_batch_of_games_remembers_as_load_policy_does_in_each_game_and_seat(tmp_path):
    path = untrained(tmp_path, spec := describe(PAIRS), memory=8)
    player, policies = NetworkPlayer(load_agents(path)[0]), [load_policy(path) for _ in range(3)]
    games, forgetful, differences, episodes = Host(spec, 3, 0).open(3), load_policy(path), 0, 0
    games.reset(game_seeds(3, 0))
    for _ in range(120):
        where = find(games.acting)
        games.actions[where] = player.act(games, where)
        for game, seat in zip(*where, strict=True):
            seen, policy = games.view(game, seat)[0], policies[game]
            assert policy.probs(seen, seat).argmax() == policy.act(seen, seat) == games.actions[game, seat, 0]
            differences += forgetful.probs(seen, seat).argmax() != games.actions[game, seat, 0]
        games.step()
        for game in np.flatnonzero(games.done):
            policies[game].reset()
            episodes += 1
    assert differences > 20 and episodes >= 3


def test_nobody_inherits_a_memory(tmp_path):
    path = untrained(tmp_path, spec := describe(PAIRS), memory=8)
    (one,), (other,), games = load_agents(path), load_agents(path), Host(spec, 2, 0).open(2)
    games.reset(game_seeds(2, 0))
    one.decide(games, where := find(games.acting))
    assert one.recall(games, where).any(1).all()
    assert not other.recall(games, where).any() and not one.recall(games, (where[0], 1 - where[1])).any()
    games.memories.forget(one)
    assert not one.recall(games, where).any()


def test_marks_hold_every_card_that_a_seat_was_shown_in_this_episode(tmp_path):
    (agent,) = load_agents(untrained(tmp_path, spec := describe(PAIRS), memory=8))
    games, shown, episodes = Host(spec, 1, 0).open(1), np.zeros((2, spec.layout.observation_size)), 0
    games.reset(game_seeds(1, 0))
    torch.manual_seed(0)
    while episodes < 2:
        (seat,) = (where := find(games.acting))[1]
        shown[seat] = np.maximum(shown[seat], games.obs[0, seat])
        games.actions[where] = agent.decide(games, where)[0].sample().numpy()
        assert agent.recall(games, where)[0, 16:].tolist() == shown[seat].tolist()
        games.step()
        if games.done[0]:
            shown[:], episodes = 0, episodes + 1


def test_a_forecast_is_held_to_the_same_seats_next_observation_alone():
    layout = describe(PAIRS).layout
    forecast = Forecast(layout, 16)
    with torch.no_grad():  # it gives every flag 0.9
        forecast.head.weight.zero_(), forecast.head.bias.fill_(np.log(9))
    obs = torch.tensor([0, 1, 1, 1, 0])[:, None].expand(-1, layout.observation_size)
    batch = Batch(obs=obs, actions=torch.zeros(5, 1, dtype=torch.int64), tracks=torch.tensor([4, 4, 4, 2, 2]))
    loss = forecast.loss(torch.zeros(5, 16), batch)
    assert loss.item() == pytest.approx(-np.log([0.9, 0.9, 0.1]).mean())
    assert forecast.loss(torch.zeros(0, 16), batch[torch.arange(0)]).item() == 0


def test_a_card_game_learns_a_forecast_that_players_and_later_runs_do_without(tmp_path):
    flags = "--env-id", PAIRS, "--memory --width 16 --num-envs 16 --total-iterations 2 --num-workers 0"
    run = train(tmp_path / "run", *flags)
    first, *_, last = (load_file(path, "snapshot")["weights"] for path in sorted(run.glob("pool/*/*/*.pt")))
    assert not torch.equal(first["forecast.head.weight"], last["forecast.head.weight"])
    assert not hasattr(load_agents(run)[0], "forecast")
    assert state_of(train(tmp_path / "next", *flags, "--forecast-coef 0 --init-from", run))["iteration"] == 2


def test_a_picture_is_said_to_be_too_large_for_a_forecast_and_exports_with_a_memory(tmp_path, capsys):
    flags = "--memory --forecast-coef 1 --width 16 --num-envs 4 --num-steps 4 --total-iterations 1 --num-workers 0"
    run = train(tmp_path / "run", "--env-id", toy("same_picture"), flags)
    assert "too large to foretell: --forecast-coef" in capsys.readouterr().out
    main(words("export", run, "--out", tmp_path / "policy.onnx"))
    assert onnxruntime.InferenceSession(tmp_path / "policy.onnx").get_inputs()[-1].shape[1] == 2 * 64


def test_a_critic_of_another_shape_starts_afresh_and_the_policy_is_kept():
    spec = describe(PAIRS)
    old, new, alike = (Agent(spec, Design(8, 1)) for _ in range(3))
    for agent, width in ((old, 8), (new, 16), (alike, 8)):
        agent.add_critic(Critic(spec, all_observations(spec), width, 1))
    fresh = new.critic.network.head.weight.clone()
    new.start_from(old.state_dict()), alike.start_from(old.state_dict())
    assert torch.equal(new.network.head.weight, old.network.head.weight)
    assert torch.equal(new.critic.network.head.weight, fresh)
    assert torch.equal(alike.critic.network.head.weight, old.critic.network.head.weight)


@pytest.mark.parametrize("game", ["aim", "branches"])
def test_options_export_where_an_action_is_more_than_one_choice(tmp_path, game):
    path = untrained(tmp_path, describe(toy(game)), memory=8, options=3)
    main(words("export", path, "--out", tmp_path / "policy.onnx"))  # it checks the file against `load_policy`
    assert onnxruntime.InferenceSession(tmp_path / "policy.onnx").get_outputs()[-2].name == "next_memory"


def test_exploitability_follows_each_seats_own_history(tmp_path):
    path = untrained(tmp_path, spec := describe("openspiel/kuhn_poker"), memory=8, samples=True)
    policy, game, table = load_policy(path), pyspiel.load_game("kuhn_poker"), {}
    states = [(game.new_initial_state(), ())]
    for state, earlier in states:
        seat = state.current_player()
        if seat >= 0:
            policy.reset()
            for who, seen in earlier:
                policy.act(seen, who, [1, 1])
            seen = np.array(state.information_state_tensor())
            table[state.information_state_string()] = list(enumerate(policy.probs(seen, seat, [1, 1])))
            earlier = (*earlier, (seat, seen))
        states += [(state.child(move), earlier) for move in state.legal_actions()]
    assert exact_exploitability(spec, policy.agents) == pytest.approx(pyspiel.exploitability(game, table), abs=1e-5)


def test_hints_and_moves_taken_back_leave_the_bots_memory_as_it_was(tmp_path):
    agents = load_agents(untrained(tmp_path, spec := describe(PAIRS), memory=8))

    def played(dithering):
        game, values = (
            HumanGame(Host(spec, 1, 0), {"any": NetworkPlayer(agents[0])}, Trained([agents]), 0, "any", 0),
            [],
        )
        for _ in range(6):
            if dithering:
                game.ask_for_hint(), game.move(game.shown()["legal"][-1]["action"]), game.reply(), game.take_back()
            game.move(game.shown()["legal"][0]["action"])
            while game.shown()["waiting"]:
                game.reply()
            values.append(game.trained.consider(game.games, 0).expected)
        return game.moves, values

    assert played(True) == played(False)


@pytest.mark.parametrize("options", [0, 3])
def test_the_onnx_file_takes_the_memory_in_and_gives_it_back(tmp_path, options):
    path = untrained(tmp_path, describe(PAIRS), memory=8, options=options)
    main(words("export", path, "--out", tmp_path / "policy.onnx"))
    session, policy, game = (
        onnxruntime.InferenceSession(tmp_path / "policy.onnx"),
        load_policy(path),
        load_object(PAIRS)(),
    )
    game.reset(0)
    memories = np.zeros((2, 1, 2 * 8 + 46), np.float32)  # the LSTM's two rows, and a mark for each entry
    for _ in range(10):
        seen, seat = game.last()[0], game.possible_agents.index(game.agent_selection)
        inputs = {name: value[None] for name, value in seen.items()} | {"seat": [seat], "memory": memories[seat]}
        probs, memories[seat] = session.run(["probabilities", "next_memory"], inputs)
        assert probs[0] == pytest.approx(policy.probs(seen, seat), abs=1e-4)
        game.step(policy.act(seen, seat))


def test_pbt_trains_resumes_and_is_judged_with_both_flags(tmp_path):
    flags = "--memory --forecast-coef 1 --central-critic --size-population 2 --fitness-games 4 --total-iterations 5"
    resume(run := train(tmp_path / "run", flags, script="ppo_pbt"), "--total-iterations 9", script="ppo_pbt")
    main(words("evaluate", run, "random --games 4"))
    assert state_of(run)["iteration"] == 9 and load_agents(run)[0].memory_size == 2 * 64 + 84


def test_what_cannot_work_with_a_memory_is_refused_before_anything_is_made(tmp_path, refused, capsys):
    path = untrained(tmp_path, describe("connect_four"), memory=8)
    assert "8 units of memory" in refused(train, tmp_path / "run", "--width 16 --no-memory --init-from", path)
    assert "only its moves" in refused(train, tmp_path / "run", "--opponents", path, script="brexit")
    assert not (tmp_path / "run").exists()
    with pytest.raises(ValueError, match="name one"):
        load_policy(path, level="hard").act(np.zeros((6, 7, 2)), action_mask=[1] * 7)


@pytest.mark.usefixtures("checks_in_process")
def test_describe_chooses_a_memory_only_where_something_is_hidden(capsys):
    for game, hidden in ((PAIRS, True), ("connect_four", False)):
        main(["describe", game])
        assert ("memory=True" in capsys.readouterr().out) == hidden
