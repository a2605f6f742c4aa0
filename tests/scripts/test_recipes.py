"""Each patch in docs/changing-the-algorithm.md, applied to a fresh copy of the script and run."""

import math
import re
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import NO_BLIND_SPOTS, ROOT, TINY, scalars, state_of, toy, words

from arena import load_policy
from arena.common.user_code import import_as
from arena.train import Member
from arena_utils import SnapshotId, SnapshotPool

pytestmark = pytest.mark.usefixtures("no_figures")

PAGE = (ROOT / "docs/changing-the-algorithm.md").read_text()
RECIPES = dict(re.findall(r"## ([^\n]*)\n[^#]*?```diff\n(.*?)```", PAGE, re.DOTALL))


@pytest.fixture
def patched(tmp_path):
    def apply(word):
        (patch,) = [patch for title, patch in RECIPES.items() if word in title]
        source = (ROOT / "ppo_selfplay.py").read_text()
        for hunk in re.split(r"(?m)^@@.*\n", patch)[1:]:
            old, new = ("".join(line[1:] for line in hunk.splitlines(True) if line[0] != sign) for sign in "+-")
            assert source.count(old) == 1, old
            source = source.replace(old, new)
        (tmp_path / "my_algo.py").write_text(source)
        return import_as(f"my_algo_{word}", tmp_path / "my_algo.py")

    return apply


def run(script, folder, *flags):
    script.main([*TINY, "--run-dir", str(folder), *words(*flags)])
    return folder


def test_the_new_head_learns_the_opponents_reply(patched, tmp_path):
    flags = (
        "--proof-nodes 0 --total-iterations 20 --opening-moves 0 --fixed-opponent-prob 1 --fixed-opponents",
        toy("first_legal"),
    )
    folder = run(patched("opponent's"), tmp_path / "run", *flags)
    agent = load_policy(folder).agents[0]
    empty = torch.zeros(1, 84, dtype=torch.int8), torch.ones(1, 7, dtype=torch.bool), torch.zeros(1, dtype=torch.int64)
    # This opponent answers in column 0, which a network that is its own mirror image cannot tell from column 6.
    assert agent(*empty)[0].extra.softmax(1)[0, [0, 6]].sum() > 0.8


@pytest.mark.parametrize(("weight", "best"), [(0, 0), (50, 1)])
def test_the_shaped_reward_steers_learning_and_fades(patched, tmp_path, weight, best):
    flags = "--env-id", toy("tempted"), "--total-iterations 4 --num-workers 0 --save-seconds 0 --shaping-coef", weight
    folder = run(patched("shaped"), tmp_path / "run", *flags)
    assert load_policy(folder).act(0, "player_0") == best
    assert [value for _, value in scalars(folder)["charts/shaping_weight"]] == [weight * x / 4 for x in (4, 3, 2, 1)]


def test_opponents_are_drawn_by_the_nearness_of_their_rating(patched, tmp_path):
    script, pool, rng = patched("rating"), SnapshotPool(tmp_path / "pool"), np.random.default_rng(0)
    for iteration in range(3):
        pool.add(SnapshotId(0, 0, iteration), {"weights": {}})
    pool.ratings[0, 0] = {0: 0.0, 2: 200.0}
    args = replace(script.Args(), selfplay_recent_prob=0, fixed_opponent_prob=0)
    learner = Member(0, 0, None, None)
    drawn = Counter(
        script.draw_opponent(
            args, SimpleNamespace(pool=pool, rng=rng, sparring=NO_BLIND_SPOTS), learner, (0,)
        ).source.iteration
        for _ in range(4000)
    )
    weights = np.exp([-2, -1, 0])
    assert [drawn[iteration] / 4000 for iteration in range(3)] == pytest.approx(weights / weights.sum(), abs=0.03)

    state = state_of(run(script, tmp_path / "run", "--selfplay-recent-prob 0 --total-iterations 24"))
    assert list(state["parts"]["pool"]["ratings"][0, 0].values())[-1] == pytest.approx(
        state["parts"]["ladder"]["ratings"]["policy_0/member_0"]
    )


def test_the_kl_penalty_holds_the_learner_near_its_past(patched, tmp_path):
    script, flags = patched("KL"), "--total-iterations 12 --save-seconds 0 --past-kl-coef"
    free, held = (scalars(run(script, tmp_path / str(x), flags, x))["losses/past_kl"][-1][1] for x in (0, 30))
    assert 0 < held < free / 5


def test_adamw_follows_a_cosine_and_resumes(patched, tmp_path):
    script = patched("AdamW")
    folder = run(script, tmp_path / "run", "--total-iterations 4 --save-seconds 0 --learning-rate 2e-3")
    rates = [rate for _, rate in scalars(folder)["charts/learning_rate"]]
    assert rates == pytest.approx([1e-3 * (1 + math.cos(math.pi * step / 4)) for step in range(4)])
    script.main(["--resume", str(folder), "--total-iterations", "6"])
    state = state_of(folder)
    optimizer = state["parts"]["population"]["members"][0]["optimizer"]
    assert optimizer["param_groups"][0]["decoupled_weight_decay"]
    assert {int(one["step"]) for one in optimizer["state"].values()} == {6 * state["args"]["num_minibatches"]}
