"""A pool's payoff table, and its Nash mixture as an opponent and as a player."""

import io
import shutil
from collections import Counter

import numpy as np
import pyspiel
import pytest
import torch
from conftest import ROOT, resume, state_of, train, words
from open_spiel.python import policy as spiel_policy
from open_spiel.python.algorithms import expected_game_score, exploitability, policy_aggregator

import ppo_selfplay
from arena import load_policy
from arena.__main__ import main
from arena.games import Host, describe, game_seeds
from arena.judge.anchors import Habit
from arena.judge.tables import read_csv
from arena.play import find
from arena.play.loading import nash_mixture
from arena.play.mixtures import Trained
from arena.play.payoffs import Payoffs, gains_among
from arena.play.table import Scheduler, Table
from arena_utils import SnapshotId, listed_snapshots

pytestmark = pytest.mark.usefixtures("no_figures")

KUHN = "--env-id openspiel/kuhn_poker --no-hidden-information --learning-rate 0.03 --selfplay-recent-prob 0"


@pytest.fixture(scope="module")
def kuhn(tmp_path_factory):
    return train(tmp_path_factory.mktemp("nash") / "run", KUHN, "--curriculum nash --total-iterations 30")


def tabular(path, game):
    policy, table = load_policy(path), spiel_policy.TabularPolicy(game)
    for row, state in zip(table.action_probability_array, table.states, strict=True):
        row[:] = np.arange(2) == policy.act(np.float32(state.information_state_tensor()), state.current_player())
    return table


def stored_gains(run):
    (table := Table()).load_state_dict((parts := state_of(run)["parts"])["judge.results"])
    return gains_among(listed_snapshots(parts["payoffs"]), table, load_policy(run).spec)[1]


def test_the_mixture_of_habits_is_the_games_equilibrium_and_follows_the_pool():
    """Rock beats scissors by 2, and the rest win 1: so a quarter, a half and a quarter."""
    spec = describe(f"{ROOT}/tests/hidden_games.py:Matrix", {"tables": [[[0, -1, 2], [1, 0, -1], [-2, 1, 0]]]})
    ids = [SnapshotId(0, 0, action) for action in range(3)]
    with Host(spec, 32, 0) as host:
        snapshots = {one: {"weights": {"action": torch.tensor(one.iteration)}} for one in ids}
        pool = ids.copy, snapshots.get, lambda one: Habit(one.iteration)
        payoffs = Payoffs(Scheduler(host, Table()), *pool, lambda: 50_000)
        assert payoffs.nash() == pytest.approx(dict(zip(ids, [0.25, 0.5, 0.25], strict=True)), abs=0.01)
        del ids[0]
        assert payoffs.nash() == {ids[1]: 1} and payoffs.table()[1][1, 0] == pytest.approx(1, abs=0.02)
        ids.append(twin := SnapshotId(0, 1, 2))
        snapshots[twin], effort = snapshots[ids[1]], payoffs._results.effort["nash"]
        payoffs._timesteps = lambda: 0
        assert payoffs.table()[1][2] == pytest.approx([1, 0, 0], abs=0.02) and payoffs._results.effort["nash"] == effort


def test_the_stored_table_is_openspiels_and_no_snapshot_beats_its_mixture(kuhn):
    game, state = pyspiel.load_game("kuhn_poker"), state_of(kuhn)["parts"]
    ids, table = listed_snapshots(state["payoffs"]), stored_gains(kuhn)
    assert ids == listed_snapshots(state["pool"]) and len(ids) > 10
    policies = [tabular(kuhn / "pool" / one.path, game) for one in ids]
    first = np.array(
        [[expected_game_score.policy_value(game.new_initial_state(), [a, b])[0] for b in policies] for a in policies]
    )
    assert table == pytest.approx((first - first.T) / 2, abs=1e-6) and table.any()
    assert (table @ state["payoffs"]["weights"].numpy()).max() < 1e-6


def test_a_damaged_snapshot_is_named_once_and_the_rest_are_mixed_anew(kuhn, tmp_path, capsys):
    run = shutil.copytree(kuhn, tmp_path / "run")
    (damaged := next(iter(nash_mixture(run)))).write_bytes(b"half")
    policy, mixture = load_policy(f"nash:{run}"), nash_mixture(run)
    stored = state_of(run)["parts"]["payoffs"]
    paths = [run / "pool" / one.path for one in listed_snapshots(stored)]
    gains = stored_gains(run) @ [mixture.get(path, 0) for path in paths]
    assert damaged not in mixture and sum(policy.weights) == pytest.approx(1)
    assert np.delete(gains, paths.index(damaged)).max() < 1e-6 and capsys.readouterr().err.count(str(damaged)) == 1


def test_a_mixtures_exploitability_is_that_of_openspiels_aggregate(kuhn, tmp_path):
    game, mixture = pyspiel.load_game("kuhn_poker"), nash_mixture(kuhn)
    policies, weights = [tabular(path, game) for path in mixture], list(mixture.values())
    whole = policy_aggregator.PolicyAggregator(game).aggregate([0, 1], [policies] * 2, [weights] * 2)
    main(words("evaluate", f"nash:{kuhn}", "--exploitability --out", tmp_path))
    (row,) = read_csv(tmp_path / "exploitability.csv")
    assert len(mixture) > 1 and row["method"] == "exact" and row["player"] == "nash:run"
    assert float(row["exploitability"]) == pytest.approx(exploitability.exploitability(game, whole), abs=1e-5)


def test_opponents_come_from_the_mixture_and_the_table_survives_a_resume(kuhn, tmp_path, monkeypatch):
    run, draw, seen = shutil.copytree(kuhn, tmp_path / "run"), ppo_selfplay.draw_opponent, []

    def watched(args, run, *rest):
        known = list(run.payoffs.ids)
        seen.append((known, (drawn := draw(args, run, *rest)).source in run.payoffs.nash()))
        return drawn

    monkeypatch.setattr(ppo_selfplay, "draw_opponent", watched)
    resume(run, "--total-iterations 34")
    assert seen[0][0] == listed_snapshots(state_of(kuhn)["parts"]["pool"]) and all(fits for _, fits in seen)
    assert len(state_of(run)["parts"]["payoffs"]["ids"]) > len(seen[0][0])


def test_a_policy_keeps_one_snapshot_for_an_episode_and_draws_it_by_its_weight(kuhn):
    policy, counts = load_policy(f"nash:{kuhn}", seed=1), Counter()
    for _ in range(2000):
        policy.reset()
        counts[policy.policies.index(policy.drawn)] += 1
    assert [counts[index] / 2000 for index in range(len(policy.weights))] == pytest.approx(policy.weights, abs=0.04)
    seen = np.eye(11, dtype=np.float32)[[0, 3]].sum(0)
    assert {policy.act(seen, 0) for _ in range(20)} == {policy.drawn.act(seen, 0)}


def test_in_a_batch_partners_share_a_draw_for_the_whole_episode_and_rivals_do_not():
    trained = Trained([[], []], [0.75, 0.25])
    with Host(describe(f"{ROOT}/examples/tricks.py:make"), 400, 0) as host:
        (games := host.open(400)).reset(game_seeds(400, 0))
        draws = []
        for _ in range(21):
            draws.append(trained.drawn(games, find(np.ones_like(games.acting))).reshape(400, 4))
            games.actions[..., 0] = games.mask.argmax(2)
            games.step()
    assert (draws[0] == draws[19]).all() and (draws[0][:, :2] == draws[0][:, 2:]).all()
    assert draws[0].mean() == pytest.approx(0.25, abs=0.05)
    for other in (draws[20][:, 0], draws[0][:, 1]):
        assert (other == draws[0][:, 0]).mean() == pytest.approx(0.625, abs=0.07)


def test_a_run_without_a_table_has_a_mixture_too_which_plays_everywhere(small_run, tmp_path, monkeypatch, capsys):
    name = f"nash:{small_run}"
    main(words("evaluate", name, small_run, "--games 20 --simulations 4 --out", tmp_path / "judged"))
    assert {row["player"] for row in read_csv(tmp_path / "judged/ratings.csv")} == {"nash:run", "run"}
    monkeypatch.setattr("sys.stdin", io.StringIO("?\n1\nquit\n"))
    main(words("play", name, "--level easy"))
    assert "In your seat it would play" in capsys.readouterr().out
    train(tmp_path / "run", "--total-iterations 2 --fixed-opponents", name)
    assert state_of(tmp_path / "run")["args"]["fixed_opponents"] == (name,)


@pytest.mark.slow
def test_a_sweep_ranks_a_nash_run_by_its_mixture(tmp_path):
    config = "env_id: openspiel/kuhn_poker, width: 32, num_envs: 64, curriculum: {grid_search: [uniform, nash]}"
    (grid := tmp_path / "grid.yaml").write_text(f"a:\n  stop: {{training_iteration: 20}}\n  config: {{{config}}}\n")
    main(words("sweep", grid, "--run-dir", tmp_path))
    lines = {line["group"][-4:]: line for line in read_csv(tmp_path / "summary.csv")}
    assert (lines["nash"]["actions"], lines["form"]["actions"]) == ("nash sample", "sample")
    main(words("evaluate", f"nash:{tmp_path / lines['nash']['best_run']}", "--exploitability --out", tmp_path / "x"))
    assert lines["nash"]["iqm"] == read_csv(tmp_path / "x/exploitability.csv")[0]["exploitability"]


def test_what_has_no_mixture_is_refused(small_run, tmp_path, refused):
    alone = train(tmp_path / "run", "--env-id", f"{ROOT}/tests/hidden_games.py:Lock", "--total-iterations 2")
    assert "not competitive" in refused(main, ["evaluate", f"nash:{alone}"])
    assert "names no run" in refused(main, ["evaluate", f"nash:{next(small_run.glob('pool/*/*/*.pt'))}"])
