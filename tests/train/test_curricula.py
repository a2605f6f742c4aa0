import runpy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pettingzoo
import pytest
import torch
from conftest import NO_BLIND_SPOTS, ROOT, resume, state_of, train

import ppo_selfplay
from arena.train.curricula import FictitiousSelfPlay, PrioritizedFictitiousSelfPlay, SelfPlay, with_opponents
from arena_utils import SnapshotId, SnapshotPool

pytestmark = pytest.mark.usefixtures("no_figures")


def filled(cls, count=4, **options):
    curriculum = cls(seed=0, **options)
    assert [curriculum.add_agent({"w": torch.tensor([float(n)])}) for n in range(count)] == list(range(count))
    return curriculum


@pytest.mark.parametrize(
    ("cls", "options", "weights"),
    [
        (SelfPlay, {}, [0, 0, 0, 1]),
        (FictitiousSelfPlay, {}, [1, 1, 1, 1]),
        (PrioritizedFictitiousSelfPlay, {}, [0.01, 0.25, 1, 0.5625]),
        (PrioritizedFictitiousSelfPlay, {"p": 1}, [0.01, 0.5, 1, 0.75]),
        (PrioritizedFictitiousSelfPlay, {"weighting": "pfsp-variance"}, [0.01, 0.25, 0.01, 0.1875]),
    ],
)
def test_draws_follow_the_weights(cls, options, weights):
    curriculum = filled(cls, **options)
    for agent, score in enumerate([1, 0.5, 0, 0.25]):
        curriculum.update_winrate(agent, score)
    shares = np.bincount(curriculum.sample(100_000), minlength=4) / 100_000
    assert shares == pytest.approx(np.array(weights) / sum(weights), rel=0.15, abs=1e-9)


def test_old_games_fade_and_the_unplayed_borrow_from_a_neighbour():
    curriculum = filled(FictitiousSelfPlay, 5, half_life=1)
    assert curriculum.winrates().tolist() == [0.5] * 5
    curriculum.update_winrate(0, 1)
    curriculum.update_winrate(0, [1, 0])
    curriculum.update_winrate(3, 1)
    assert curriculum.winrates() == pytest.approx([0.75 / 1.75] * 2 + [1] * 3)
    curriculum.update_winrate(SnapshotId(0, 0, 8), 1)
    assert curriculum.winrates([SnapshotId(0, 0, 8), SnapshotId(0, 0, 9), SnapshotId(0, 1, 0)]).tolist() == [1, 1, 0.5]
    with pytest.raises(ValueError, match="0.5 .draw."):
        curriculum.update_winrate(0, -1)


@pytest.mark.parametrize("shared", [False, True])
def test_a_result_counts_under_any_form_of_its_id_and_an_unknown_id_is_refused(shared):
    curriculum = filled(FictitiousSelfPlay, 2)
    reporter = curriculum.shared() if shared else curriculum
    reporter.update_winrate(0, 0)
    for agent in (torch.tensor(1), torch.tensor([1]), np.array(1), np.int64(1)):
        reporter.update_winrate(agent, torch.tensor(1.0))
    for unknown in (2, -1, "1", None, torch.tensor([0, 1])):
        with pytest.raises(KeyError, match="there is no agent"):
            reporter.update_payoff(unknown, 1)
    assert curriculum.games == {0: 1, 1: 4} and curriculum.winrates(torch.tensor([1, 0])).tolist() == [1, 0]
    assert curriculum.get_agent(torch.tensor(1))["w"] == 1
    reporter.update_winrate(*curriculum.sample(among=["kept elsewhere"]), 1)


def test_an_agent_is_copied_and_comes_back_from_disk(tmp_path):
    curriculum, live = SelfPlay(tmp_path, cache_bytes=8), torch.nn.Linear(1, 1)
    for value in range(3):
        torch.nn.init.constant_(live.weight, value)
        curriculum.add_agent(live)
    curriculum.get_agent(2).weight += 5
    assert [curriculum.get_agent(agent).weight.item() for agent in (2, 1, 0)] == [2, 1, 0]
    with pytest.raises(FileExistsError):
        SelfPlay(tmp_path)


@pytest.mark.parametrize("api", ["aec", "parallel"])
def test_the_wrapper_draws_a_few_opponents_at_a_time(api):
    env, tasks = with_opponents(pettingzoo.make(api, "classic/rps"), filled(FictitiousSelfPlay, 30), 2, 8), []
    for _ in range(40):
        result = env.reset()
        tasks.append((result[1]["player_0"] if result else env.last()[4])["task"])
        result = env.step({"player_0": 0, "player_1": 0} if result else 0)
        assert (result[4]["player_1"] if result else env.last()[4])["task"] == tasks[-1]
    assert len(set(tasks[:8])) <= 2 < len(set(tasks))


def test_the_loop_in_the_docs_learns_to_beat_its_first_self():
    torch.manual_seed(0)
    assert runpy.run_path(f"{ROOT}/examples/curriculum_loop.py")["curriculum"].winrates()[0] > 0.8


def test_pfsp_ranges_over_every_members_history(tmp_path):
    pool, curriculum = SnapshotPool(tmp_path), PrioritizedFictitiousSelfPlay(seed=0)
    for index in np.ndindex(1, 2, 3):
        pool.add(SnapshotId(*index), {"weights": {}})
        curriculum.update_winrate(SnapshotId(*index), index != (0, 1, 1))
    args = replace(
        ppo_selfplay.Args(), size_population=2, curriculum="pfsp", selfplay_recent_prob=0, fixed_opponent_prob=0
    )
    learner, rng = SimpleNamespace(curriculum=curriculum), np.random.default_rng(0)
    draws = [
        ppo_selfplay.draw_opponent(
            args, SimpleNamespace(pool=pool, rng=rng, sparring=NO_BLIND_SPOTS), learner, (0,)
        ).source
        for _ in range(1000)
    ]
    assert draws.count((0, 1, 1)) / 1000 == pytest.approx(1 / 1.05, abs=0.02)


def test_scores_are_kept_across_a_resume_and_need_a_competitive_game(tmp_path, refused):
    run = train(tmp_path / "run", "--curriculum pfsp --selfplay-recent-prob 0 --total-iterations 12")
    before = state_of(run)["parts"]["population"]["members"][0]["scores"]
    resume(run)
    assert len(before) > 1 and torch.equal(before, state_of(run)["parts"]["population"]["members"][0]["scores"])
    partners = "--env-id mpe/simple_spread --policy-sharing none --total-iterations 1"
    assert "not competitive" in refused(train, tmp_path / "b", partners, "--curriculum pfsp")
