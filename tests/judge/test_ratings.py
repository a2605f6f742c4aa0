import numpy as np
import pytest
from conftest import SHARED
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from arena.games.examining.probe import describe
from arena.judge import nash_average
from arena.judge.ratings import bradley_terry, log_odds
from arena.judge.statistics import equality, wilson
from arena.judge.tournament import cycles
from arena.play.matches import duel_scores
from arena.tools.evaluate.probes import least_budget

RPS = np.array([[0.0, 1, -1], [-1, 0, 1], [1, -1, 0]])


def published(name):
    if not (path := SHARED / "payoff_tables" / f"{name}.csv").exists():
        pytest.skip("the published payoff tables are not beside this checkout")
    return np.loadtxt(path, delimiter=",")


@pytest.mark.parametrize(
    ("name", "equilibrium", "averages"),
    [
        ("balduzzi_rps_duplicate", [1 / 3, 1 / 3, 1 / 6, 1 / 6], [0] * 4),
        ("balduzzi_eps025", [5 / 12, 1 / 6, 5 / 12], [0] * 3),
        ("balduzzi_eps075", [1, 0, 0], [0, -1.75, -0.5]),
        ("openspiel_dominated", [0, 0, 0, 1], [-270, -464, -270, 0]),
    ],
)
def test_nash_averages_match_the_published_ones(name, equilibrium, averages):
    np.testing.assert_allclose(nash_average(published(name)), [equilibrium, averages], atol=1e-6)


def test_nash_average_of_the_soccer_table():
    equilibrium, averages = nash_average(log_odds(published("soccer_winprob")))
    assert [*equilibrium[[1, 8, 9]], averages[0]] == pytest.approx([0.5328, 0.3251, 0.1421, -0.5271], abs=1e-4)


def test_entropy_is_greatest_where_a_losing_player_bounds_it():
    # The first two tie. The third beats any mix with less than three quarters on the first.
    np.testing.assert_allclose(nash_average([[0, 0, 1], [0, 0, -3], [-1, 3, 0]])[0], [0.75, 0.25, 0], atol=1e-6)
    np.testing.assert_allclose(nash_average(np.zeros((5, 5)))[0], 0.2)


@given(st.integers(2, 12), st.integers(0, 10_000))
def test_copies_share_their_weight_and_change_no_average(count, seed):
    rng = np.random.default_rng(seed)
    table = (half := rng.normal(size=(count, count))) - half.T
    copies = np.r_[np.arange(count), rng.integers(count, size=5)]
    (weights, averages), (shared, again) = nash_average(table), nash_average(table[copies][:, copies])
    np.testing.assert_allclose(again, averages[copies], atol=1e-7)
    np.testing.assert_allclose(shared, (weights / np.bincount(copies))[copies], atol=1e-7)


@given(st.integers(2, 9), st.integers(0, 10_000))
def test_no_other_equilibrium_has_more_entropy(count, seed):
    half = np.triu(np.random.default_rng(seed).choice([-2, -1, 0, 0, 0, 1], (count, count)), 1)
    weights, averages = nash_average(table := half - half.T)
    assert averages.max() < 1e-7 and weights.min() >= 0 and weights.sum() == pytest.approx(1)
    # Entropy is concave, so it is enough that no equilibrium lies uphill.
    slope = np.log(np.maximum(weights, 1e-12))
    assert linprog(slope, table, np.zeros(count), np.ones((1, count)), [1]).fun > slope @ weights - 1e-4


@pytest.mark.parametrize("table", [[[0, 1]], [[0.5, 0.7], [0.3, 0.5]], RPS * np.nan])
def test_a_table_that_is_not_antisymmetric_is_refused(table):
    with pytest.raises(ValueError, match="payoffs must"):
        nash_average(table)


def test_elo_recovers_true_ratings_and_stays_finite():
    true, games = np.array([-250.0, 50, 200]), 1e6 * (1 - np.eye(3))
    assert bradley_terry(games / (1 + 10 ** ((true - true[:, None]) / 400)), games) == pytest.approx(true, abs=0.01)
    sweep = bradley_terry(np.array([[0, 100], [0, 0]]), 100 * (1 - np.eye(2)))
    assert sweep[0] - sweep[1] == pytest.approx(400 * np.log10(100.5 / 0.5))


def test_intervals_gini_and_cycles():
    assert wilson(0.5, 100) == pytest.approx((0.4038, 0.5962), abs=1e-4)
    assert equality(np.array([[2, 2, 2, 2], [0, 0, 0, 8], [0, 0, 0, 0]])).tolist() == [1, 0.25, 1]
    assert cycles(RPS > 0) == [(0, 1, 2)] and not cycles(np.triu(np.ones((4, 4), bool), 1))


def test_whole_returns_decide_and_unlike_roles_are_compared_with_themselves():
    assert duel_scores(describe("classic/rps"), np.array([[[[3, -3], [2, 2]]]]), range(1)).tolist() == [[[1, 0.5]]]
    # The first player hunts better (30 against 10) and is caught less (-10 against -30), though prey always "loses".
    tag = np.array([[[[30, 30, 30, -30], [10, 10, 10, -10]]]])
    assert duel_scores(describe("mpe/simple_tag"), tag, range(1)).tolist() == [[[1, 1]]]


def test_the_least_budget_is_found_by_doubling_then_bisecting():
    def measure(budget):
        return budget / (budget + 75), 2000  # 0.8 at 300

    verdict, log = least_budget(measure, 0.8, 10_000)
    assert verdict["low"] < 300 <= verdict["simulations"] <= min(300 * 9 / 8, verdict["high"]) and len(log) < 16
    verdict, log = least_budget(measure, 0.8, 100)
    assert verdict["simulations"] is None and log[-1]["simulations"] == 100
