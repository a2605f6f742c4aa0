"""A run's one table of results, and the ratings that are fitted to it."""

import itertools
import shutil
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from conftest import JUDGED_GAMES, ROOT, arena, resume, scalars, state_of, train, weights

from arena.common.ratings import ELO
from arena.errors import GameError
from arena.games import Host, describe
from arena.judge.ladder import Frozen, Ladder
from arena.judge.tables import read_csv
from arena.play.players import RandomPlayer
from arena.play.records import Record
from arena.play.table import Matches, Scheduler, Table
from arena.run import cores
from arena.tools.evaluate.round_robin import _tell_trend
from arena.train.judging import RunScheduler
from arena_utils import SnapshotId, load_state

pytestmark = pytest.mark.usefixtures("no_figures")
ARGS = SimpleNamespace(seed=0, network=None, device="cpu")


class Named:
    """Stands in for frozen weights."""

    def __init__(self, name, make=None):
        self.name, self.make, self.snapshots = name, make, make

    def __call__(self):
        return self.make()


def simulate(ladder, truth, rng, effort):
    """Rate members whose true Elo at each point is `truth[point][member]`. Yields after each point."""
    known = {"random": 0.0}
    for point, ratings in enumerate(truth, 1):
        members = {str(index): Named(f"{index}@{point}") for index in range(len(ratings))}
        for (name, player), rating in zip(members.items(), ratings, strict=True):
            known[player.name] = rating
            ladder.note(name, player, 1000 * point)
        matches = ladder.matches(members, effort)
        games = 2 * matches.rounds
        chances = [1 / (1 + np.exp((known[second] - known[first]) / ELO)) for first, second in matches.pairs]
        records = [Record(games, games, games, won / games, deals=games // 2) for won in rng.binomial(games, chances)]
        ladder.table.enter(matches, (records, games * len(records) * ladder.spec.typical_length))
        ladder.fit()
        ladder.promote(members[max(ladder.ratings, key=ladder.ratings.get)])
        yield ratings


def test_ratings_and_leads_cover_a_rising_truth():
    spec, rng, ratings, leads = describe("connect_four"), np.random.default_rng(0), [], []
    for _ in range(8):
        truth = 300 * np.log(np.arange(3, 15))[:, None] + rng.normal(0, 40, (12, 3)) + [0, 60, -60]
        ladder = Ladder(spec, Table(), None, ARGS)
        for true in simulate(ladder, truth, rng, 10_000):
            ratings += [ladder.shown(str(one)).side_of(true[one]) == 0 for one in range(3)]
            pairs = itertools.combinations(range(3), 2)
            leads += [ladder.shown(str(i), str(j)).side_of(true[i] - true[j]) == 0 for i, j in pairs]
        assert len(ladder.rungs) > 1 and ladder.shown("0", "1").margin < ladder.shown("0").margin
    assert np.mean(ratings) > 0.85 and 0.9 < np.mean(leads) < 0.995


def test_earlier_games_steady_a_rating_that_has_few_of_its_own():
    spec, rng, errors = replace(describe("connect_four"), compiled=False), np.random.default_rng(0), []
    for _ in range(20):
        ladder = Ladder(spec, Table(), None, ARGS)
        list(simulate(ladder, np.full((20, 1), 50.0), rng, 10 * spec.typical_length))
        errors.append(ladder.ratings["0"] - 50)
    assert np.sqrt(np.mean(np.square(errors))) < 0.7 * 2 * ELO / 10**0.5  # the error of one point's ten games


def test_the_ladder_rises_beyond_beating_random_play():
    from arena.search.uct import UctPlayer

    spec, ratings = describe("connect_four"), []
    scheduler = Scheduler(Host(spec, 1), Table())
    ladder = Ladder(spec, scheduler.table, None, ARGS)
    ladder.frozen = lambda make, name: Named(name, make)
    for budget in (20, 100, 600):
        ladder.note("a", player := Named(str(budget), partial(UctPlayer, budget)), 10 * budget**2)
        scheduler.play(ladder.matches({"a": player}, 6000))
        ladder.fit()
        ladder.promote(player)
        ratings.append(ladder.ratings["a"])
    assert ratings[0] > 250 and np.diff(ratings).min() > 100 and list(ladder.rungs)[:2] == ["20", "100"]


def test_where_bluffing_pays_the_most_harmful_rival_sets_the_rating():
    ladder = Ladder(describe("classic/rps"), table := Table(), None, ARGS)
    gains = {("random", "always 0"): -0.5, ("a", "random"): 2, ("a", "always 0"): 1, ("a", "always 1"): -0.2}
    table.rows = {("rating", *pair): Record(999, 999, 999, 0.5, gain, 1, deals=999) for pair, gain in gains.items()}
    ladder.note("member", Named("a"), 1)
    ladder.fit()
    assert ladder.measure.name == "worst_return" and ladder.ratings["member"] == pytest.approx(0.5 - 0.2, abs=1e-4)


def test_the_zero_of_a_betting_games_ratings_rests_on_a_long_match_whose_error_they_include():
    ladder = Ladder(describe("classic/rps"), table := Table(), None, ARGS)
    assert ladder.habits_against_random().rounds == 1500 // 15
    gains = {("random", "always 0"): (-0.5, 100), ("a", "always 1"): (0, 1e5)}
    table.rows = {("rating", *pair): Record(n, n, n, 0.5, gain, 4, deals=n) for pair, (gain, n) in gains.items()}
    ladder.note("member", Named("a"), 1)
    ladder.fit()
    assert ladder.shown("member").margin == pytest.approx(1.96 * 4 / 100**0.5, rel=0.03)


def test_a_match_that_must_be_whole_is_not_entered_if_it_is_cut_short():
    spec, players = describe(f"{JUDGED_GAMES}:Heap"), dict.fromkeys("ab", RandomPlayer)
    with Host(spec, 4, 0) as host:
        for whole, rows in ((True, 0), (False, 1)):
            (scheduler := Scheduler(host, Table())).play(
                Matches("outside", [("a", "b")], players, 50, 0, 1, whole=whole)
            )
            assert len(scheduler.table.rows) == rows


def test_a_rating_process_that_has_failed_is_not_asked_again():
    run = SimpleNamespace(leads=False, args=SimpleNamespace(max_seconds=None), setup=SimpleNamespace(never_waits=False))
    scheduler = RunScheduler(run, None, Table(), [])
    scheduler._helper, scheduler._work = mock.Mock(**{"receive.side_effect": GameError("It died.")}), (None, None)
    with pytest.raises(GameError):
        scheduler.catch_up(wait=True)
    scheduler.catch_up(wait=True)
    assert scheduler._helper.receive.call_count == 1


@pytest.mark.parametrize("never_waits", [False, True])
def test_a_rating_process_gets_each_player_once_and_holds_up_only_a_run_that_may_wait(never_waits):
    def work():
        for _ in range(2):
            yield Matches(
                "rating", [("a", "random")], {"a": Frozen([], None, "cuda", "a"), "random": RandomPlayer}, 1, 0
            )

    setup = SimpleNamespace(never_waits=never_waits)
    scheduler = RunScheduler(
        SimpleNamespace(leads=False, args=SimpleNamespace(max_seconds=0), setup=setup), None, Table(), []
    )
    answers = [None, ([Record()], 0), ([Record()], 0)]
    scheduler._helper, scheduler._helps_after = mock.Mock(**{"receive.side_effect": answers}), 0
    scheduler.start(work(), lambda: None)
    assert [scheduler.would_wait, scheduler.would_wait] == [never_waits, False]
    first, second = (call.args[1][0].players for call in scheduler._helper.send.call_args_list)
    assert first["a"].device == ("cpu" if never_waits else "cuda") and list(second) == ["random"]


def test_a_stored_run_keeps_its_members_ratings_and_their_order():
    state = load_state(ROOT / "tests/fixtures/format_1/main_job")[0]
    (ladder := Ladder(describe("connect_four"), Table(), None, ARGS)).load_state_dict(state["parts"]["ladder"])
    assert ladder.ratings == pytest.approx(
        state_of(ROOT / "tests/fixtures/format_1/main_job")["parts"]["ladder"]["ratings"]
    )
    assert state["members"] == [[(0, 2)], [(0, 0)], [(0, 1)]]


def test_the_table_pools_a_pairs_matches_in_either_order_and_is_saved_whole():
    table, again = Table(), Table()
    for pair, score, games in ((("a", "b"), 1.0, 10), (("b", "a"), 0.5, 30)):
        table.enter(Matches("fitness", [pair], {}, 1, 0), ([Record(games, games, games, score, 0, 1, deals=5)], 7))
    again.load_state_dict(table.state_dict())
    for one in (table, again):
        assert (one.record("fitness", "a", "b").score, one.record("fitness", "b", "a").games) == (25 / 40, 40)
        assert one.effort["fitness"] == 14 and not one.record("nash", "a", "b").games


def test_a_long_run_forgets_only_the_steering_matches_of_players_that_have_gone(monkeypatch):
    monkeypatch.setattr("arena.play.table.MOST_ROWS", 3)
    table = Table(snapshots={SnapshotId(0, 0, 0): "a", SnapshotId(0, 0, 1): "b"})
    for purpose, second in (("rating", "gone"), ("nash", "gone"), ("nash", "b"), ("fitness", "new")):
        table.enter(Matches(purpose, [("a", second)], {second: None}, 1, 0), ([Record(2, 2, 2, 0.5)], 1))
    assert list(table.rows) == [("rating", "a", "gone"), ("nash", "a", "b"), ("fitness", "a", "new")]


def test_the_best_rating_is_the_best_members_at_every_point_and_the_run_says_who_that_is(small_run):
    curves = scalars(small_run)
    members = [dict(curve) for tag, curve in curves.items() if tag.startswith("rating/")]
    best = curves["at_a_glance/1_best_rating"]
    assert len(best) > 3 and all(value == max(one[step] for one in members) for step, value in best)
    assert "at_a_glance/standings/text_summary" in curves


def test_unchanged_weights_stay_one_player_whose_games_add_up(tmp_path, small_run):
    resume(run := shutil.copytree(small_run, tmp_path / "run"))  # which is at its limit, and only rates them again
    before, after = (state_of(one)["parts"] for one in (small_run, run))
    pair, tables = [[*versions][-1] for versions in before["ladder"]["versions"].values()], [Table(), Table()]
    for table, parts in zip(tables, (before, after), strict=True):
        table.load_state_dict(parts["judge.results"])
    assert after["ladder"]["versions"] == before["ladder"]["versions"]
    assert tables[1].record("rating", *pair).games > tables[0].record("rating", *pair).games > 0


def test_fitness_games_are_in_the_table_and_rating_games_do_not_change_selection(tmp_path, monkeypatch):
    flags = "--size-population 2 --total-iterations 12 --fitness-games 8"
    judged = train(tmp_path / "judged", flags, script="ppo_pbt")
    assert {key[0] for key in state_of(judged)["parts"]["judge.results"]["keys"]} >= {"fitness", "rating", "outside"}
    monkeypatch.setattr("arena.train.evaluator.Evaluator.rate", lambda _: None)
    unjudged = train(tmp_path / "unjudged", flags, script="ppo_pbt")
    assert read_csv(judged / "lineage.csv") == read_csv(unjudged / "lineage.csv")


def test_a_rating_process_fills_the_same_table(tmp_path, small_run, monkeypatch):
    share_out = cores.share_out
    monkeypatch.setattr(cores, "share_out", lambda *given: share_out(*given) or True)
    run = train(tmp_path / "run", "--size-population 2 --total-iterations 24")
    ours, theirs = (state_of(one)["parts"]["judge.results"] for one in (run, small_run))
    assert ours["keys"] == theirs["keys"] and torch.equal(weights(run), weights(small_run))
    torch.testing.assert_close(ours["records"], theirs["records"], equal_nan=True)


def test_evaluating_a_run_includes_every_members_newest_snapshot(tmp_path, capsys):
    run = train(
        tmp_path / "run", f"--env-id {JUDGED_GAMES}:Heap --size-population 6 --total-iterations 24 --num-workers 0"
    )
    arena("evaluate", run, "--games 2 --num-workers 0")
    newest = {str(max(member.glob("*.pt"))) for member in run.glob("pool/*/*")}
    assert len(newest) == 6 and newest <= {row["source"] for row in read_csv(run / "evaluation/ratings.csv")}
    arena("evaluate", run, "--games 2 --num-workers 0 --snapshots 4")
    assert "The 3 members that the run rated lowest are left out" in capsys.readouterr().out


def test_a_run_that_gains_early_and_then_rests_is_said_to_have_improved(capsys):
    entries = [SimpleNamespace(name=str(step), line="member", timesteps=step) for step in range(8)]
    better = np.zeros((8, 8), bool)
    better[1:, 0] = True
    _tell_trend(entries, better, SimpleNamespace(table=lambda *_, **__: None), better)
    assert "Training improved, and then changed little" in capsys.readouterr().out


def test_a_stored_runs_results_and_curves_are_carried_into_the_table(tmp_path):
    run = shutil.copytree(ROOT / "tests/fixtures/format_1/nash", tmp_path / "run")
    old = state_of(run)["parts"]
    resume(run)
    new, table = load_state(run)[0]["parts"], Table()
    table.load_state_dict(new["judge.results"])
    ids = [table.snapshots[SnapshotId(*one)] for one in old["payoffs"]["ids"].tolist()]
    assert table.record("nash", ids[2], ids[0]).gain == old["payoffs"]["means"][2, 0] != 0
    first, second, *_ = old["history"]["entries"]
    assert table.record("history", second["name"], first["name"]).gain == second["results"][first["name"]]
    assert new["judge.curves"]["curves"]["exploitability"][128][0] == old["jury"]["curves"]["exploitability"][128]
