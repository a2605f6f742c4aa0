import numpy as np
import pytest
from conftest import SHARED
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from arena.common.ratings import ELO, Gap, Ratings, Score, log_odds
from arena.common.statistics import equality, wilson
from arena.games.examining.probe import describe
from arena.judge import nash_average
from arena.judge.ranking import cycles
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
    true = [0, 300, 450]
    scores = [Score(i, j, 1 / (1 + 10 ** ((true[j] - true[i]) / 400)), 1e6) for i, j in ((0, 1), (0, 2), (1, 2))]
    assert [Ratings(0, scores)[player] for player in range(3)] == pytest.approx(true, abs=0.01)
    assert Ratings("b", [Score("a", "b", 1, 100)])["a"] == pytest.approx(400 * np.log10(100.5 / 0.5), abs=0.1)


def test_an_interval_includes_the_error_of_those_it_was_measured_against():
    chain = Ratings("zero", gaps=[Gap("a", "zero", 1, 0.3), Gap("b", "a", 2, 0.4)], unit=1)
    assert chain.estimate("b") == pytest.approx([3, 3 - 1.96 * 0.5, 3 + 1.96 * 0.5], abs=1e-4)
    assert chain.estimate("b", against="a").margin == pytest.approx(1.96 * 0.4, abs=1e-4)
    even = Ratings("zero", [Score("a", "zero", 0.5, 400), Score("b", "a", 0.5, 400)])
    assert even.estimate("b").margin == pytest.approx(1.96 * ELO * (2 / 100) ** 0.5, rel=0.01)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e25])
def test_two_measurements_are_weighed_by_their_errors_at_any_scale(unit):
    gaps = [Gap("a", "zero", unit, unit), Gap("zero", "a", -6 * unit, 2 * unit)]
    assert Ratings("zero", gaps=gaps, unit=unit)["a"] / unit == pytest.approx((1 + 6 / 4) / (1 + 1 / 4), rel=1e-5)


def test_a_few_games_against_a_misplaced_player_move_a_rating_little_and_a_collapse_shows_at_once():
    known = [Gap("a", "zero", 1350, 30)]
    assert Ratings("zero", gaps=[*known, Gap("a", "search", -350, 60), Gap("search", "zero", 1350, 200)])["a"] > 1340
    collapsed = [*known, Gap("later", "a", 0, 50, may_jump=True), Gap("later", "zero", 500, 60)]
    assert Ratings("zero", gaps=collapsed)["later"] == pytest.approx(500, abs=20)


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

    answer, log = least_budget(measure, 0.8, 10_000)
    assert answer["low"] < 300 <= answer["simulations"] <= min(300 * 9 / 8, answer["high"]) and len(log) < 16
    answer, log = least_budget(measure, 0.8, 100)
    assert answer["simulations"] is None and log[-1]["simulations"] == 100
