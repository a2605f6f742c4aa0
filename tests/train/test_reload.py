"""Seats, members and the opponent rule."""

from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import NO_BLIND_SPOTS, resume, scalars, state_of, toy, train

import ppo_selfplay
from arena.games.examining.probe import describe
from arena.games.stepping.host import Host
from arena.play.players import RandomPlayer
from arena.train import Draw, SeatedGames, Seating
from arena_utils import SnapshotId, SnapshotPool

pytestmark = pytest.mark.usefixtures("no_figures")

ARGS = ppo_selfplay.Args(fixed_opponent_prob=0.0, policy_sharing="none", opening_moves=0, num_opponents=2)


def test_draws_follow_the_rule(tmp_path):
    pool = SnapshotPool(tmp_path)
    for index in np.ndindex(2, 3, 4):
        pool.add(SnapshotId(*index), {"weights": {}})
    args, rng = replace(ARGS, size_population=3, selfplay_recent_prob=0.6), np.random.default_rng(0)
    learner = SimpleNamespace(policy=0, index=0)
    draws = [
        ppo_selfplay.draw_opponent(args, SimpleNamespace(pool=pool, rng=rng, sparring=NO_BLIND_SPOTS), learner, (0, 1))
        for _ in range(30_000)
    ]
    shares = Counter(draw.source for draw in draws)
    for found in pool.ids():
        assert shares[found] / 30_000 == pytest.approx((0.4 / 4 + 0.6 * (found.iteration == 3)) / 6, rel=0.15)
    assert np.mean([draw.kind == "recent" for draw in draws]) == pytest.approx(0.6, abs=0.01)


def test_agents_are_dealt_evenly_and_teams_stay_whole():
    spec, rng = describe("tennis_2t2p"), np.random.default_rng(0)
    dealt = Seating.of(ARGS, spec).deal(24_000, rng)
    assert len(orders := Counter(map(tuple, dealt))) == 24 and min(orders.values()) > 880
    dealt = Seating.of(replace(ARGS, policy_sharing="team"), spec).deal(100, rng)
    assert set(map(tuple, dealt)) == {(0, 0, 1, 1), (1, 1, 0, 0)}
    assert (
        Seating.of(replace(ARGS, shuffle_seats=False, num_learning_policies=3), spec).deal(9, rng) == range(4)
    ).all()


def test_with_fixed_seats_a_player_loads_only_its_role():
    seating = Seating.of(replace(ARGS, shuffle_seats=False, num_learning_policies=3), describe("tennis_2t2p"))
    assert seating.policies_for(3) == (2,)


def test_a_player_stays_until_its_game_ends_and_live_draws_are_capped():
    spec, rng = describe("connect_four"), np.random.default_rng(0)
    seated, seen = SeatedGames(ARGS, Host(spec, 64), Seating.of(ARGS, spec), 0, rng), set()
    games, seated.max_live = seated.games, 4
    for reload in range(200):
        fixed = {f"{reload} {i}": RandomPlayer() for i in range(2)}
        seated.offer({(0,): [(Draw("fixed", name), None) for name in fixed]}, fixed, None)
        seated.seat_learners([0])
        before = seated.controller.copy()
        games.actions[games.acting] = spec.layout.random_actions(games.mask[games.acting], rng)
        games.step()
        seated.deal_finished_games()
        assert (seated.controller == before)[~games.done].all()
        assert len(seated.live) <= 4 and set(seated.controller.flat) <= {0, *seated.live}
        seen |= set(seated.live)
    assert len(seen) > 12


def test_only_whole_games_count_as_results():
    spec, rng = describe("connect_four"), np.random.default_rng(0)
    seating = Seating.of(replace(ARGS, num_learning_policies="all", shuffle_seats=False), spec)
    games = (seated := SeatedGames(ARGS, Host(spec, 1), seating, 0, rng)).games
    for move, column in enumerate([0, 1, 0, 1, 0, 1, 0] * 2):
        seated.seat_learners([0, int(move > 2)])
        games.actions[:] = column
        games.step()
        seated.deal_finished_games()
    assert [results.returns.tolist() for results in seated.take_results()] == [[1], [-1]]


@pytest.mark.parametrize("actions", ["argmax", "sample"])
def test_players_take_the_argmax_unless_told_to_sample(tmp_path, monkeypatch, actions):
    agreed, moving = [], SeatedGames.opponents_to_move

    def watch(seated):
        for player, where in moving(seated):
            assert isinstance(player, ppo_selfplay.SnapshotPlayer)
            yield player, where
            games = seated.games
            outputs, _ = player.agent.outputs(*player.agent.tensors(games.obs[where], where[1]))
            logits = np.where(games.mask[where], outputs, -np.inf)
            agreed.extend(np.take_along_axis(logits, games.actions[where], 1)[:, 0] > logits.max(1) - 1e-5)

    monkeypatch.setattr(SeatedGames, "opponents_to_move", watch)
    train(tmp_path / "run", "--total-iterations 4 --opponent-actions", actions)
    assert all(agreed) if actions == "argmax" else np.mean(agreed) < 0.5


def test_members_take_turns_and_keep_their_own_weights_and_optimisers(tmp_path):
    run = train(
        tmp_path / "run", "--size-population 3 --num-learning-policies all --total-iterations 14 --num-minibatches 1"
    )
    members = state_of(run)["parts"]["population"]["members"]
    for policy in (members[:3], members[3:]):
        assert sorted(member["iterations"] for member in policy) == [4, 4, 6]
    for member in members:
        assert (
            max(float(state.get("step", 0)) for state in member["optimizer"]["state"].values()) == member["iterations"]
        )
    first = [
        torch.load(path)["weights"]["network.from_grid.weight"] for path in run.glob("pool/*/*/iteration_000000.pt")
    ]
    assert len({float(weights.sum()) for weights in first}) == 6


def test_a_turn_that_a_limit_cut_short_goes_on_when_the_run_is_resumed(tmp_path):
    run = train(tmp_path / "run", "--size-population 3 --iterations-per-reload 4 --total-iterations 5")
    resume(run, "--total-iterations 9")
    assert sorted(member["iterations"] for member in state_of(run)["parts"]["population"]["members"]) == [1, 4, 4]


def test_player_flags_are_reported_as_unused_without_players(tmp_path, capsys):
    run = train(tmp_path / "run", "--policy-sharing all --selfplay-recent-prob 0.3 --total-iterations 1")
    assert "no players: --selfplay-recent-prob" in capsys.readouterr().out
    assert "selfplay/recent_share" not in scalars(run)


def test_fixed_opponents_get_their_share(tmp_path, small_run):
    flags = "--fixed-opponent-prob 0.5 --iterations-per-reload 1 --total-iterations 40 --num-steps 24 --num-envs 8"
    run = train(tmp_path / "run", flags, "--fixed-opponents random", small_run, toy("first_legal"))
    draws = state_of(run)["parts"]["opponents"]
    assert draws["fixed"] / sum(draws.values()) == pytest.approx(0.5, abs=0.15)
    assert "selfplay/score_vs_fixed" in scalars(run)


def test_an_illegal_move_by_a_users_player_stops_the_run(tmp_path, refused):
    flags = "--fixed-opponent-prob 1 --total-iterations 2 --fixed-opponents"
    assert "9 is not a legal action" in refused(train, tmp_path / "run", flags, toy("always_nine"), status=1)
