import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from batches import fresh_batch, one_seat
from conftest import resume, scalars, state_of, toy, train

import ppo_pbt
import ppo_selfplay
from arena import load_policy
from arena.common.statistics import Estimate
from arena.games.examining.probe import describe
from arena.judge.tables import read_csv
from arena.nn.agent import Agent, Design
from arena.nn.optimizer import make_optimizer
from arena.train import Coefs, Member
from arena.train.fitness import CrossPlay

VALUES = {"learning_rate": 1e-3, "ent_coef": 0.1, "clip_coef": 0.2, "gae_lambda": 0.9, "selfplay_recent_prob": 0.5}


def pbt(run, *flags):
    return train(run, "--fitness-games 40", *flags, script="ppo_pbt")


def test_both_scripts_give_the_same_numbers_on_the_same_batch():
    agent, results = Agent(describe("connect_four"), Design(32, 1)), []
    batch, rollout = fresh_batch(agent), one_seat((1, 1, None), (None, 2, 3), (2, 4, None), (5, 1, None))
    for script in (ppo_selfplay, ppo_pbt):
        torch.manual_seed(0)
        own = copy.deepcopy(agent)
        args = script.Args(update_epochs=3, num_minibatches=2, vf_coef=1.0)
        figures = script.update(
            args, Member(0, 0, own, make_optimizer(own, "muon", 0)), copy.copy(batch), Coefs(0.01, 0.1)
        )
        weights = {name: tensor.numpy() for name, tensor in own.state_dict().items()}
        results.append([figures, weights, script.estimate_advantages(rollout, 0.9, 0.7)])
    np.testing.assert_equal(*results)
    assert results[0][0]["clipfrac"] > 0


def test_mutation_scales_or_redraws_within_the_ranges():
    args, rng = ppo_pbt.Args(**VALUES, learning_rate_range=(1e-5, 1e-2)), np.random.default_rng(0)
    mutants = [ppo_pbt.mutate(args, VALUES, rng) for _ in range(3000)]
    rates = np.array([mutant["learning_rate"] for mutant in mutants])
    scaled = np.isclose(rates, 8e-4) | np.isclose(rates, 1.2e-3)
    assert scaled.mean() == pytest.approx(0.9, abs=0.02) and rates.min() >= 1e-5 and rates.max() <= 1e-2
    assert np.log10(rates[~scaled]).mean() == pytest.approx(-3.5, abs=0.15)
    assert max(mutant["gae_lambda"] for mutant in mutants) == 1
    assert ppo_pbt.mutate(replace(args, clip_coef_range=(0.2, 0.2)), VALUES, rng)["clip_coef"] == 0.2


def test_the_worst_copies_the_best_and_the_next_update_uses_the_mutation(tmp_path, no_figures, monkeypatch):
    fitness = np.array([[0.5, 0.1, 0.9]])[..., None] + [0, -0.1, 0.1]  # with its bounds
    monkeypatch.setattr("arena.train.generations.cross_play", lambda *_: CrossPlay(fitness, [], None))
    run = pbt(tmp_path / "run", "--size-population 3 --total-iterations 6")
    middling, child, parent = state_of(run)["parts"]["population"]["members"]
    torch.testing.assert_close([child["agent"], child["optimizer"]], [parent["agent"], parent["optimizer"]])
    assert not torch.equal(middling["agent"]["network.head.weight"], parent["agent"]["network.head.weight"])
    (row,) = [row for row in read_csv(run / "lineage.csv") if row["event"] == "copy"]
    assert (row["member"], row["parent"]) == ("1", "2") and row["learning_rate"] != row["parent_learning_rate"]

    used, update = [], ppo_pbt.update
    monkeypatch.setattr(ppo_pbt, "update", lambda *given: used.append(given) or update(*given))
    resume(run, "--total-iterations 12", script="ppo_pbt")
    done, (args, _, _, coefs) = next((done, given) for done, given in enumerate(used, 6) if given[1].index == 1)
    assert args.clip_coef == pytest.approx(float(row["clip_coef"]))
    assert coefs.learning_rate == pytest.approx(float(row["learning_rate"]) * (1 - done / 12), rel=1e-4)


def test_selection_weeds_out_a_member_that_cannot_learn(tmp_path, no_figures, monkeypatch):
    def start(args, member, rng):
        return VALUES | {"learning_rate": 1e-9 if member.index == 0 else 1e-2}

    monkeypatch.setattr(ppo_pbt, "starting_values", start)
    run = pbt(
        tmp_path / "run", "--env-id CartPole-v1 --size-population 2 --iterations-per-reload 6 --total-iterations 12"
    )
    assert [row["member"] for row in read_csv(run / "lineage.csv") if row["event"] == "copy"] == ["0"]


def test_tensorboard_shows_the_population_and_no_selection_copies_nothing(tmp_path):
    run = pbt(tmp_path / "run", "--size-population 2 --total-iterations 8 --no-selection --ent-coef-range 1e-3 1")
    names = ("rating", "fitness", *VALUES)
    assert set(scalars(run)) >= {
        "population/cross_play",
        "population/family_tree",
        *(f"{n}/policy_0/member_1" for n in names),
    }
    rows = read_csv(run / "lineage.csv")
    assert [row["event"] for row in rows] == ["start"] * 2 and rows[0]["ent_coef"] != rows[1]["ent_coef"]


def test_each_policy_selects_among_its_own_with_fixed_seats(tmp_path, no_figures):
    flags = "--num-learning-policies all --no-shuffle-seats --size-population 2 --total-iterations 24 --num-workers 0"
    run = pbt(tmp_path / "run", "--env-id", toy("aim"), flags, "--hidden-information")
    assert [row["policy"] for row in read_csv(run / "lineage.csv") if row["event"] == "copy"] == ["0", "1"] * 6
    assert load_policy(run).act(0, "judge_0", sample=False) == 8


def test_the_league_keeps_to_its_roles(tmp_path, no_figures, monkeypatch):
    met, draw = {0: set(), 1: set(), 2: set(), 3: set()}, ppo_pbt.draw_opponent

    def watch(args, run, learner, policies):
        found = draw(args, run, learner, policies)
        met[learner.index].add(found.source)
        assert learner.index != 2 or found.source == run.pool.history(0, found.source.member)[-1]
        return found

    monkeypatch.setattr(ppo_pbt, "draw_opponent", watch)
    scores = {True: Estimate(0.7, 0.6, 0.8), False: Estimate(0.69, 0.6, 0.8)}
    monkeypatch.setattr("arena.train.generations.score_against", lambda *given: scores[given[-1] == 0])
    flags = "--size-population 2 --num-main-exploiters 1 --num-league-exploiters 1 --exploiter-generations 2"
    run = pbt(tmp_path / "run", flags, "--iterations-per-reload 1 --total-iterations 84")
    rows = read_csv(run / "lineage.csv")
    restarts = [[int(r["generation"]) for r in rows if r["event"] == "restart" and r["member"] == m] for m in "23"]
    assert restarts[0] == list(range(1, 22, 2))  # first for its score, then for its age
    assert set(restarts[1]) < set(restarts[0]) and len(restarts[1]) < 7
    assert {r[key] for r in rows if r["event"] == "copy" for key in ("member", "parent")} == {"0", "1"}
    assert {found.member for found in met[2]} == {0, 1} and {found.member for found in met[0] | met[1]} == {0, 1, 2, 3}
    exploiter = state_of(run)["parts"]["population"]["members"][2]
    saved = torch.load(run / "pool/policy_0/member_2/iteration_000084.pt")["weights"]
    assert saved["value_scale.count"] > 0 == exploiter["agent"]["value_scale.count"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--learning-rate-range 0.1 0.01", "LOW <= HIGH"),
        ("--num-main-exploiters 1 --policy-sharing all", "A league needs"),
    ],
)
def test_bad_settings_are_refused(tmp_path, refused, flags, message):
    assert message in refused(pbt, tmp_path / "run", flags)
