"""Learning from a game's `scores()`."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from axes_games import Market
from conftest import ROOT, One, scalars, state_of, train

from arena import check_game
from arena.games import Host, describe, game_seeds
from arena.play import find
from arena.train.extras import Points

pytestmark = pytest.mark.usefixtures("no_figures")
MARKET = f"{ROOT}/tests/axes_games.py:Market"


@pytest.mark.parametrize(("scoring", "workers"), [("list", 0), ("dict", 1)])
def test_a_steps_points_are_what_it_added_even_as_a_game_restarts_and_results_ignore_them(scoring, workers):
    with Host(describe(MARKET, {"scoring": scoring}), 4, workers) as host:
        (games := host.open(4)).reset(game_seeds(4, 0))
        for _ in range(9):
            where = find(games.acting)
            games.actions[where], expected = 0, games.acting * games.obs[..., 0]
            games.step()
            assert games.points.tolist() == expected.tolist() and np.isin(games.returns, (-1, 0, 1)).all()


@pytest.mark.parametrize(
    ("teams", "progress", "paid"),
    [
        ([0, 1, 2], 0, [2, -1, -1]),
        ([0, 0, 1], 0, [1, 1, -1]),
        ([0, 1, 2], 0.45, [1, -0.5, -0.5]),
        ([0, 1, 2], 0.9, [0] * 3),
    ],
)
def test_a_side_is_paid_its_change_of_lead_less_and_less(teams, progress, paid):
    spec = SimpleNamespace(teams=teams, competitive=True, typical_length=1, stake=1, reward_gain=1)
    games = SimpleNamespace(spec=spec, points_log=[np.array([[2.0, 0, 0]])])
    rollout, points = SimpleNamespace(games=games, rewards=np.zeros((2, 1, 3))), Points(SimpleNamespace(points_coef=1))
    points.before_update(None, None, None, progress)
    points.after_rollout(rollout)
    assert rollout.rewards[1, 0] * points._square**0.5 == pytest.approx(paid) and not rollout.rewards[0].any()


def test_scores_that_are_not_one_number_for_each_seat_are_a_finding_and_are_not_used():
    (finding,) = check_game(Market, {"scoring": "one"})
    assert "`scores()` failed" in finding and not describe(MARKET, {"scoring": "one"}).keeps_score


def test_points_are_on_by_default_stay_out_of_the_returns_and_are_reported_where_there_are_none(tmp_path, capsys):
    flags = "--env-id", MARKET, "--total-iterations 4 --num-workers 0"
    run = train(tmp_path / "run", *flags)
    assert state_of(run)["args"]["points_coef"] > 0
    without = train(tmp_path / "without", *flags, "--points-coef 0")
    ours, theirs = (scalars(one) for one in (run, without))
    assert ours["charts/episodic_return"][:2] == theirs["charts/episodic_return"][:2]
    assert ours["losses/value_loss"][1] != theirs["losses/value_loss"][1]
    train(tmp_path / "none", *flags, "--points-coef 1 --env-kwargs", One("{scoring: one}"))
    assert re.search(r"has no scores\(\): --points-coef", capsys.readouterr().out)
