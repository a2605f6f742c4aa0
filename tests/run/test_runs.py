"""A run from the outside: its output, its files, stopping and resuming."""

import re
import shutil
import signal
import time
from itertools import combinations

import numpy as np
import pettingzoo
import pytest
import torch
import yaml
from conftest import ROOT, TINY, One, launch, resume, scalars, state_of, toy, train, weights

import ppo_selfplay
from arena import load_policy
from arena.errors import UserError
from arena.play.loading import load_agents
from arena.run.logger import QUESTIONS

NETWORK = f"{ROOT}/examples/network.py:Convolutional"


def test_tensorboard_gets_every_curve(small_run):
    assert set(scalars(small_run)) >= {
        *(f"charts/{name}" for name in ("SPS", "learning_rate", "episodic_return", "episodic_length")),
        *(f"losses/{name}" for name in ("value_loss", "policy_loss", "entropy", "approx_kl", "old_approx_kl")),
        *("losses/clipfrac", "losses/explained_variance", "hyperparameters/text_summary", "pool/size"),
        *(f"selfplay/{name}" for name in ("score_vs_recent", "score_vs_historical", "recent_share")),
        *(f"{group}/policy_0/member_{member}" for group in ("rating", "timesteps") for member in (0, 1)),
    }


def test_tensorboard_shows_whom_it_played_and_a_heat_map_that_grows(tmp_path, monkeypatch):
    monkeypatch.setattr("arena.train.evaluator.FIRST_DRAWING", 0)
    run = train(tmp_path / "run", "--total-iterations 24 --num-envs 512 --selfplay-recent-prob 0.5 --save-seconds 0")
    found = scalars(run)
    assert {age for _, age in found["opponent_age/recent"]} == {0} and max(found["opponent_age/historical"])[1] > 0
    steps = [step for step, _ in found["at_a_glance/2_members"]]
    assert steps[0] < steps[-1] == found["at_a_glance/5_snapshots_against_each_other"][-1][0] == 24 * 4096
    entries = state_of(run)["parts"]["history"]["entries"]
    names, keys = [entry["name"] for entry in entries], state_of(run)["parts"]["judge.results"]["keys"]
    assert len(names) > 2 and all(("history", later, earlier) in keys for earlier, later in combinations(names, 2))

    assert {"custom_scalars__config__", "summary/text_summary"} <= set(found)
    assert all(any(tag.startswith(start) for tag in found) for starts in QUESTIONS.values() for start in starts)


@pytest.mark.parametrize(("game", "warned"), [("bait", True), ("bait", False), ("tempted", True), ("tempted", False)])
@pytest.mark.slow
def test_a_run_says_when_it_is_no_better_than_random_play(tmp_path, monkeypatch, capsys, no_figures, game, warned):
    estimate = ppo_selfplay.estimate_advantages

    def upside_down(*given):
        advantages, closed = estimate(*given)
        return -advantages, closed

    monkeypatch.setattr(ppo_selfplay, "estimate_advantages", upside_down if warned else estimate)
    train(tmp_path / "run", "--env-id", toy(game), "--num-workers 0 --total-iterations 16 --ent-coef 0")
    assert ("no better than random play" in capsys.readouterr().out) == warned


def test_a_run_starts_in_four_lines_and_its_folder_has_the_evidence(tmp_path, capsys, no_figures):
    run = train(tmp_path / "run", "--size-population 3 --total-iterations 1")
    start = capsys.readouterr().out.split("100%")[0].splitlines()
    assert len(start) == 4 and "nothing is hidden" in start[1] and "3 members" in start[2] and "argmax" in start[2]
    kept = (run / "description.txt").read_text()
    assert "Chance: no; it is built in" in kept and "gae_lambda=0.4" in kept


def test_a_run_names_the_traits_that_are_guesses_and_no_others(tmp_path, capsys, no_figures):
    game, flags = f"{ROOT}/examples/dice_race.py:DiceRace", "--total-iterations 1 --num-workers 0"
    (path := tmp_path / "undeclared.py").write_text(
        f"from arena.common.user_code import load_object\n\ndef make():\n"
        f"    game = load_object({game!r})()\n    game.metadata = {{}}\n    return game\n"
    )
    train(tmp_path / "run", "--env-id", One(f"{path}:make"), flags, "--moves-seen true")
    assert re.findall(r"Unsure\. (.*?):", capsys.readouterr().out) == ["Perfect information"]


def test_the_same_seed_gives_the_same_weights_and_args_yaml_repeats_a_run(tmp_path, no_figures, small_run):
    again = train(tmp_path / "again", "--config", small_run / "args.yaml", "--save-seconds 0")
    other = train(tmp_path / "other", "--config", small_run / "args.yaml", "--seed 2")
    assert torch.equal(weights(small_run), weights(again)) and not torch.equal(weights(small_run), weights(other))


def test_a_run_loads_its_best_member_and_a_snapshot_works_alone(tmp_path, small_run):
    ratings = state_of(small_run)["parts"]["ladder"]["ratings"]
    shutil.copy(max((small_run / "pool" / max(ratings, key=ratings.get)).iterdir()), tmp_path / "alone.pt")
    assert torch.equal(weights(small_run), weights(tmp_path / "alone.pt"))

    policy, game = load_policy(tmp_path / "alone.pt"), pettingzoo.make("aec", "classic/connect_four")
    game.reset()
    for agent in game.agent_iter():
        observation, _, ended, _, _ = game.last()
        if not ended:
            probs = policy.probs(observation, agent)
            assert probs.sum() == pytest.approx(1) and not probs[observation["action_mask"] == 0].any()
            assert policy.act(observation, agent) == probs.argmax()
        game.step(None if ended else policy.act(observation, agent))


def test_resume_continues_everything_after_a_move(tmp_path, no_figures, small_run):
    run = shutil.copytree(small_run, tmp_path / "moved é $(x)")
    before = state_of(run)
    resume(run, "--total-iterations 48")
    after = state_of(run)
    assert (after["iteration"], after["timesteps"]) == (48, 48 * 256)
    assert after["parts"]["judge.results"]["effort"]["rating"] > before["parts"]["judge.results"]["effort"]["rating"]
    assert set(after["parts"]["judge.results"]["keys"]) > set(before["parts"]["judge.results"]["keys"])
    assert set(map(tuple, before["parts"]["pool"]["ids"].tolist())) < set(
        map(tuple, after["parts"]["pool"]["ids"].tolist())
    )
    for member in after["parts"]["population"]["members"]:
        steps = max(float(state.get("step", 0)) for state in member["optimizer"]["state"].values())
        assert steps == 24 * after["args"]["num_minibatches"]
    step, rate = scalars(run)["charts/learning_rate"][len(scalars(small_run)["charts/learning_rate"])]
    assert step == 25 * 256 and rate == pytest.approx(after["args"]["learning_rate"] / 2)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_a_signal_leaves_a_run_that_resumes(tmp_path, refused, number):
    run = tmp_path / "a run"
    process = launch("ppo_selfplay", *TINY, "--max-seconds 100 --save-seconds 0.1 --run-dir", run)
    while not list(run.glob("pool/*/*/iteration_00002*.pt")) or not state_of(run)["iteration"]:
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.05)
    assert "Another process" in refused(resume, run)
    process.send_signal(number)
    output = process.communicate()[0]
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number and f"--resume '{run}'" in output and "Traceback" not in output
    stopped = state_of(run)["iteration"]
    resume(run, "--total-iterations", stopped + 3)
    assert state_of(run)["iteration"] == stopped + 3
    steps = [step for step, _ in scalars(run)["charts/SPS"]]
    assert steps == sorted(set(steps))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--env-id conect_four", "Did you mean connect_four?"),
        ("--env-id classic/tictacto", "Did you mean classic/tictactoe?"),
        ("--num-learning-policies 3", "has 2 agents"),
        ("--selfplay-recent-prob 1.5", "from 0 to 1"),
        ("--selfplay-recent-prob nan", "expected a number"),
        ("--size_population 0", "at least 1"),
        ("--num-minibatches 999", "too few for 999 minibatches"),
        ("--device cuda:99", "not available"),
        ("--env-id tennis_2t1p --no-shuffle-seats", "no learner trains in the role of right_0"),
        ("--env-kwargs {rows:3}", "a space after the colon"),
        ("--fixed-opponents nowhere", "no run or snapshot"),
        ("--network examples/tricks.py:make", "It is built as"),
        ("--num-envs 4e6 --num-steps 1e5", "GiB of memory"),
    ],
)
def test_bad_input_is_refused_before_anything_is_made(tmp_path, monkeypatch, refused, flags, message):
    monkeypatch.chdir(ROOT)
    assert message in refused(train, tmp_path / "run", flags)
    assert not (tmp_path / "run").exists()


def test_a_run_is_never_overwritten_or_reshaped(small_run, refused):
    before = (small_run / "state.pt").read_bytes()
    assert "--resume" in refused(train, small_run)
    assert "cannot change" in refused(resume, small_run, "--size-population 5")
    assert (small_run / "state.pt").read_bytes() == before


def test_opponents_added_on_resuming_are_drawn(tmp_path, no_figures, small_run):
    resume(run := shutil.copytree(small_run, tmp_path / "run"), "--fixed-opponents random --total-iterations 40")
    assert state_of(run)["parts"]["opponents"]["fixed"] > 0


def test_max_seconds_alone_lifts_the_step_limit(tmp_path):
    run = train(tmp_path / "run", "--max-seconds 0.2")
    assert yaml.safe_load((run / "args.yaml").read_text())["total_timesteps"] is None


def test_init_from_starts_from_those_weights(tmp_path, no_figures, small_run, refused):
    run = train(tmp_path / "run", "--total-iterations 1 --init-from", small_run)
    assert torch.equal(weights(run / "pool/policy_0/member_0/iteration_000000.pt"), weights(small_run))
    assert "not like tennis_2t1p" in refused(train, tmp_path / "b", "--env-id tennis_2t1p --init-from", small_run)


def test_a_users_network_must_be_passed_again_on_another_machine(tmp_path, no_figures, monkeypatch):
    run = train(tmp_path / "run", "--total-iterations 3 --network", One(NETWORK))
    assert type(load_policy(run).agents[0].network).__name__ == "Convolutional"
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "elsewhere"))
    with pytest.raises(UserError, match="If you trust it"):
        load_policy(run)
    assert type(load_policy(run, network=NETWORK).agents[0].network).__name__ == "Convolutional"


def test_hidden_information_marks_snapshots_as_mixed(tmp_path, no_figures):
    run = train(tmp_path / "run", "--env-id openspiel/kuhn_poker --total-iterations 1")
    policy, seen = load_policy(run, seed=0), np.eye(11)[0] + np.eye(11)[2]
    assert {policy.act(seen, "player_0") for _ in range(30)} == {0, 1}
    assert len({policy.act(seen, "player_0", sample=False) for _ in range(30)}) == 1


def test_snapshots_may_hold_a_running_average_of_the_weights_that_played(tmp_path, no_figures, monkeypatch):
    seen, update = [], ppo_selfplay.update

    def watch(args, member, *rest):
        figures = update(args, member, *rest)
        seen.append(member.agent.network.head.bias.detach().clone())
        return figures

    monkeypatch.setattr(ppo_selfplay, "update", watch)
    run = train(tmp_path / "run", "--env-id openspiel/kuhn_poker --average weights --total-iterations 2")
    resume(run, "--total-iterations 3")
    assert not torch.allclose(seen[0], seen[1])
    torch.testing.assert_close(
        load_agents(run)[0].network.head.bias, (2 * (seen[0] + 5 * seen[1]) / 6 + 5 * seen[2]) / 7, rtol=1e-4, atol=0
    )
