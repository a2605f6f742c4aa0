"""Ratings, outside measures and reports, against arithmetic and OpenSpiel."""

import re

import numpy as np
import pytest
import torch
from conftest import arena, scalars, toy, train, weights
from hypothesis import given
from hypothesis import strategies as st

from arena.common.statistics import interquartile_mean
from arena.games import Host, describe
from arena.judge.anchors import Habit
from arena.judge.measure import Measure
from arena.judge.tables import read_csv
from arena.play.decisions import exact_exploitability
from arena.play.loading import load_agents
from arena.play.players import RandomPlayer
from arena.play.records import meet
from arena.tools.sweep.comparison import summarise
from arena_utils import load_file, save_file
from benchmarks.ranking import safety

pytestmark = pytest.mark.usefixtures("no_figures")
KUHN = "--env-id openspiel/kuhn_poker --hidden-information"


@pytest.mark.parametrize(
    ("game", "varies"), [("openspiel/kuhn_poker", True), ("classic/tictactoe", False), ("classic/rps", True)]
)
def test_stakes_are_found_by_play(game, varies):
    assert describe(game).stakes_vary is varies


@pytest.mark.parametrize("game", ["kuhn_poker", "leduc_poker"])
def test_the_last_outside_point_is_open_spiels_figure_for_the_loaded_policy(tmp_path, capsys, game):
    run = train(tmp_path / "run", f"--env-id openspiel/{game} --hidden-information --total-iterations 12")
    step, last = scalars(run)["outside/exploitability"][-1]
    assert step == 12 * 256 and last == pytest.approx(-safety(run), abs=1e-5)
    assert f"exact exploitability {last:.4f}" in capsys.readouterr().out


def test_poker_is_ranked_by_exploitability_with_returns_in_columns_of_their_own(tmp_path):
    run = train(tmp_path / "run", KUHN, "--total-iterations 6 --learning-rate 0.01")
    arena("evaluate", run, "--games 20")
    rows = read_csv(run / "evaluation/ratings.csv")
    exact = [exact_exploitability(agents[0].spec, agents) for agents in (load_agents(row["source"]) for row in rows)]
    assert exact == sorted(exact) == pytest.approx([float(row["exploitability"]) for row in rows], abs=1e-4)
    cells = read_csv(run / "evaluation/win_rates.csv")
    assert all(0 <= float(cell["score"]) <= 1 and -2 <= float(cell["return"]) <= 2 for cell in cells)


def test_intervals_on_returns_cover_the_truth():
    spec, covered = describe("openspiel/kuhn_poker"), []
    with Host(spec, 1) as host:
        for seed in range(300):  # against one who always bets, random play folds half the time, and breaks even else
            (record,), _ = meet(host, [Habit(1), RandomPlayer(seed)], [(0, 1)], 8, seed)
            _, low, high = Measure.of(spec).estimate(record)
            covered.append(low <= (1 / 2 + 1 / 4) / 2 <= high)
    assert 0.9 < np.mean(covered) <= 0.99


@pytest.mark.parametrize(
    ("game", "solved", "name", "even", "best"),
    [
        ("connect_four", False, "elo", 0.5, 3),
        ("openspiel/tic_tac_toe", True, "elo", 0.5, 3),
        ("openspiel/kuhn_poker", False, "worst_return", 0, 3),
        ("openspiel/kuhn_poker", True, "exploitability", 0, 1),
        ("CartPole-v1", False, "return", 0, 3),
    ],
)
def test_a_games_measure_has_its_even_point_and_its_direction(game, solved, name, even, best):
    measure = Measure.of(describe(game), solved)
    assert (measure.name, measure.even, measure.best_first([2, 3, 1], float)[0]) == (name, even, best)


def test_seeds_log_at_the_same_steps_and_forty_iterations_give_ten_points(tmp_path):
    flags = "--total-iterations 40 --num-envs 128 --seed"
    first, second = (scalars(train(tmp_path / str(seed), flags, seed)) for seed in (1, 2))
    marks = [step for step, _ in first["losses/entropy"]]
    assert marks == [step for step, _ in second["losses/entropy"]]
    for curve in (first["at_a_glance/1_best_rating"], second["at_a_glance/1_best_rating"]):  # less the thin points
        assert len(curve) >= 10 and {step for step, _ in curve} <= set(marks)


def test_judging_never_changes_what_is_learnt(tmp_path, monkeypatch):
    flags = "--total-iterations 12 --num-envs 128"
    judged = train(tmp_path / "judged", flags)
    monkeypatch.setattr("arena.train.evaluator.Evaluator.rate", lambda _: None)
    unjudged = train(tmp_path / "unjudged", flags)
    assert len(scalars(judged)["outside/score_vs_random"]) > len(scalars(unjudged)["outside/score_vs_random"])
    assert torch.equal(weights(judged), weights(unjudged))


def test_a_history_that_goes_round_twice_has_cycles(tmp_path, capsys):
    run = train(tmp_path / "run", "--env-id classic/rps --num-workers 0 --total-iterations 30 --num-envs 4",
                "--iterations-per-reload 1")  # fmt: skip
    for number, path in enumerate(sorted(run.glob("pool/*/*/*.pt"))):
        snapshot = load_file(path, "snapshot")
        snapshot["weights"]["network.head.bias"][min(number // 5, 5) % 3] = 100
        save_file(path, "snapshot", snapshot)
    arena("evaluate", run, "--games 4 --num-workers 0")
    assert int(re.search(r"three clear wins: (\d+)", capsys.readouterr().out)[1]) > 0


def test_with_fixed_seats_each_policy_searches_in_its_own_seat(tmp_path, monkeypatch):
    from arena.search import SearchPlayer

    run = train(tmp_path / "run", "--num-learning-policies all --no-shuffle-seats --total-iterations 1")
    seen, act = set(), SearchPlayer.act

    def watch(self, games, where):
        seen.update((*self.agent.design.seats, seat) for seat in where[1].tolist())
        return act(self, games, where)

    monkeypatch.setattr(SearchPlayer, "act", watch)
    arena("evaluate", run, "random --simulations 2 --games 2 --out", tmp_path)
    assert seen == {(0, 0), (1, 1)}


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_the_interquartile_mean_lies_in_its_interval(values):
    mean, low, high = interquartile_mean(values)
    middle = sorted(values)[len(values) // 4 : len(values) - len(values) // 4]
    assert mean == pytest.approx(np.mean(middle))
    assert np.isnan(low) if len(values) < 3 else low - 1e-9 <= mean <= high + 1e-9


def test_settings_are_ranked_by_their_worst_return_where_bluffing_pays():
    about = {"game": "poker", "actions": "sample", "best": True, "measure": "score", "ranked_by": "worst_return"}
    results = {"greedy": [(0.9, 1.0), (0.6, -0.5)], "balanced": [(0.4, 0.1), (0.4, 0.0)]}
    rows = [
        about | {"group": group, "run": group, "value": score, "return": gain}
        for group, met in results.items()
        for score, gain in met
    ]
    assert [(line["group"], line["iqm"]) for line in summarise(rows)] == [("balanced", 0), ("greedy", -0.5)]


def test_a_foreign_file_among_the_players_is_named_and_passed_over(tmp_path, small_run, capsys):
    (tmp_path / "notes.pt").write_text("not a snapshot")
    arena("evaluate", small_run, tmp_path / "notes.pt", toy("first_legal"), "--games 2 --out", tmp_path)
    assert "Passing over" in capsys.readouterr().out and len(read_csv(tmp_path / "ratings.csv")) == 2
