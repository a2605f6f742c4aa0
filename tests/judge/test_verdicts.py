"""Every figure carries its evidence, and every name loads what was rated."""

import json
import re
import shutil

import numpy as np
import pytest
import torch
from conftest import BRIEFLY, JUDGED_GAMES, ROOT, One, arena, resume, scalars, state_of, train

import alphazero
from arena import load_policy
from arena.common.statistics import interquartile_mean
from arena.games import Host, describe
from arena.games.frames import Frames
from arena.judge.measure import Measure
from arena.judge.tables import read_csv
from arena.nn import Agent, Design
from arena.play import NetworkPlayer, duels, load_player
from arena.play.decisions import exact_exploitability
from arena.play.players import RandomPlayer
from arena.play.records import meet
from arena.play.table import Matches, Scheduler, Table
from arena.search import Search
from arena.tools.sweep.comparison import best_in_words, summarise
from arena.tools.sweep.curves import across_seeds

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture(scope="module")
def two_roles(tmp_path_factory):
    flags = (
        "--no-shuffle-seats --num-learning-policies all --no-hidden-information --total-iterations 20 --num-workers 0"
    )
    return train(
        tmp_path_factory.mktemp("roles") / "run", f"--env-id {JUDGED_GAMES}:Errands --learning-rate 0.01", flags
    )


def answers(player):
    policy = load_policy(player)
    return [[policy.act(cue, seat) for cue in (0, 1)] for seat in ("echo", "contrary")]


def test_the_name_of_the_best_loads_every_policy_that_was_rated(two_roles, capsys):
    arena("evaluate", two_roles, "--games 40 --num-workers 0")
    named = re.search(r"(?:Best by .*:|highest placed is) (\S+\.pt)", capsys.readouterr().out)[1]
    assert answers(named) == answers(two_roles) == [[0, 1], [1, 0]]


def test_a_snapshot_without_its_partners_says_so(tmp_path, two_roles, capsys):
    alone = shutil.copy(max(two_roles.glob("pool/policy_0/*/*.pt")), tmp_path)
    arena("evaluate", alone, "random --games 2 --num-workers 0 --out", tmp_path / "out")
    assert "never trained in the seats of contrary" in capsys.readouterr().out


def test_init_from_keeps_every_policy_or_refuses(tmp_path, two_roles, refused):
    flags = (
        f"--env-id {JUDGED_GAMES}:Errands --no-hidden-information --learning-rate 1e-9",
        BRIEFLY,
        "--init-from",
        two_roles,
    )
    assert answers(train(tmp_path / "run", *flags)) == [[0, 1], [1, 0]]
    assert "would drop" in refused(train, tmp_path / "other", *flags, "--shuffle-seats")


def test_runs_of_other_rules_are_not_compared_in_silence(tmp_path, refused, capsys):
    usual = train(tmp_path / "usual", f"--env-id {JUDGED_GAMES}:Heap", BRIEFLY)
    other = train(tmp_path / "other", f"--env-id {JUDGED_GAMES}:Heap --env-kwargs", One("{last_loses: true}"), BRIEFLY)
    for order in ((usual, other), (other, usual)):
        assert "learnt different rules" in refused(arena, "evaluate", *order)
    arena("evaluate", usual, other, "--games 2 --env-kwargs", One("{last_loses: true}"), "--out", tmp_path / "out")
    said = capsys.readouterr().out
    assert f"{usual} was trained with --env-kwargs {{}}" in said and f"{other} was trained" not in said


def test_traits_on_which_players_differ_are_not_settled_by_their_order(tmp_path, capsys):
    runs = [
        train(tmp_path / flag, f"--env-id {JUDGED_GAMES}:Heap --stakes-vary", flag, BRIEFLY)
        for flag in ("true", "false")
    ]
    for order in (runs, runs[::-1]):
        arena("evaluate", *order, "--games 2 --out", tmp_path / "out")
        assert read_csv(tmp_path / "out/ratings.csv")[0]["ranked_by"] == "elo"
        assert "different values of stakes_vary" in capsys.readouterr().out


@pytest.mark.slow
def test_an_edited_game_is_noticed_but_an_edited_comment_is_not(tmp_path, edit, capsys):
    run = train(tmp_path / "run", f"--env-id {tmp_path}/mine.py:Heap --total-iterations 30 --num-workers 0")
    edit('"""Take one or two of seven."""', '"""Other words."""  # and a comment')
    arena("evaluate", run, "--games 2 --snapshots 2")
    assert "other source code" not in capsys.readouterr().out
    edit("LAST_LOSES = False", "LAST_LOSES = True")
    arena("evaluate", run, "--games 2 --snapshots 2")
    assert "was trained with other source code" in capsys.readouterr().out and len(list(run.glob("evaluation*"))) == 2
    rows = set(state_of(run)["parts"]["judge.results"]["keys"])
    resume(run, "--total-iterations 31")
    assert "has been edited" in capsys.readouterr().out and len(rows) > 5
    assert len(state_of(run)["parts"]["judge.results"]["keys"]) < len(rows)
    resume(run, "--total-iterations 32")
    assert "has been edited" not in capsys.readouterr().out


def test_an_edit_to_a_module_that_the_game_imports_counts(tmp_path, edit):
    (tmp_path / "mine_rules.py").write_text("LAST_LOSES = False\n")
    edit("LAST_LOSES = False", "from mine_rules import LAST_LOSES")
    before = describe(f"{tmp_path}/mine.py:Heap").fingerprint
    (tmp_path / "mine_rules.py").write_text("LAST_LOSES = True\n")
    assert before and describe(f"{tmp_path}/mine.py:Heap").fingerprint != before


def test_equals_have_no_best_and_no_star(tmp_path, capsys):
    arena(f"evaluate random random --env-id {JUDGED_GAMES}:HighCard --num-workers 0 --out", tmp_path)
    said, first = capsys.readouterr().out, read_csv(tmp_path / "ratings.csv")[0]
    assert "no clear difference" in said and "Best" not in said
    assert float(first["nash_weight_low"]) == 0 and float(first["score_low"]) < 0.5 < float(first["score_high"])


def test_one_against_the_rest_is_told_each_way(tmp_path, capsys):
    arena(
        f"evaluate {JUDGED_GAMES}:zero {JUDGED_GAMES}:one --env-id {JUDGED_GAMES}:HighCard --num-workers 0 --out",
        tmp_path,
    )
    verdict, ours, theirs = capsys.readouterr().out.strip().splitlines()[-5:-2]
    assert verdict.startswith(f"{JUDGED_GAMES}:one is ahead of {JUDGED_GAMES}:zero")
    assert (
        "first in 100%" in ours
        and "an equal would in 25%" in ours
        and "first in 0%" in theirs
        and "return is -1 " in theirs
    )
    arena(
        f"evaluate {JUDGED_GAMES}:zero {JUDGED_GAMES}:one --env-id {JUDGED_GAMES}:Odd",
        "--competitive true --teams 0 1 2 3 --out",
        tmp_path,
    )
    assert "is ahead: whichever is outnumbered gains" in capsys.readouterr().out


def test_a_run_with_fixed_opponents_ends_with_the_verdict(tmp_path, capsys):
    flags = (
        f"--env-id {JUDGED_GAMES}:Heap --fixed-opponents {JUDGED_GAMES}:zero --total-iterations 30 --learning-rate 0.01"
    )
    train(tmp_path / "run", flags, "--num-workers 0 --opening-moves 0")
    assert capsys.readouterr().out.splitlines()[-1].startswith("The run is ahead of judged_games.py:zero, with a score")


def test_a_deal_is_played_from_every_side_and_sampling_cancels_too():
    spec = describe(f"{JUDGED_GAMES}:HighCard")
    player = NetworkPlayer(Agent(spec, Design(8, 0)), sample=True)
    with Host(spec, 16, 0) as host:
        _, played = duels(host, [player, player], [(0, 1)], range(40), 0)
    returns = played.returns.reshape(10, 8, 4)
    assert (returns == returns[:, :1]).all() and len(np.unique(returns[:, 0], axis=0)) > 2


def test_shared_draws_still_follow_the_policy():
    spec = describe("openspiel/matrix_rps")
    agent = Agent(spec, Design(8, 0))
    with torch.no_grad():
        agent.network.head.weight.zero_()
        agent.network.head.bias[:3] = torch.tensor([0.6, 0.3, 0.1]).log()
    with Host(spec, 256, 0) as host:
        _, played = duels(host, [NetworkPlayer(agent, sample=True)] * 2, [(0, 1)], range(2000), 0)
    assert (played.returns[:, 0] == 0).mean() == pytest.approx(0.6**2 + 0.3**2 + 0.1**2, abs=0.03)


def test_matches_in_a_small_tree_are_exact():
    spec = describe("openspiel/kuhn_poker")
    agent = Agent(spec, Design(8, 0))
    with torch.no_grad():
        agent.network.head.bias[1] = 100  # it always bets
    players = [NetworkPlayer(agent), RandomPlayer()]
    makers = {"bets": lambda: players[0], "random": lambda: players[1]}
    (record,), effort = Scheduler(Host(spec, 1), Table()).results_of(Matches("rating", [(*makers,)], makers, 4, 0))
    assert effort == 0 and Measure.of(spec).estimate(record) == pytest.approx([(1 / 2 + 1 / 4) / 2] * 3)


def test_a_best_response_remembers_what_the_games_states_forget():
    assert exact_exploitability(describe("openspiel/dark_hex_ir(board_size=2)"), None) == pytest.approx(0.625)


def test_every_score_in_tensorboard_has_an_interval_that_rests_on_enough_games(small_run):
    curves = scalars(small_run)
    figures = [tag for tag in curves if re.match("rating/|outside/|history/|selfplay/score|at_a_glance/1", tag)]
    assert {"outside/score_vs_random", "rating/policy_0/member_1", "selfplay/score_vs_recent"} <= set(figures)
    for tag in figures:
        (steps, values), (_, lows), (_, highs) = (
            np.array(curves[name]).T for name in (tag, f"interval/{tag}/low", f"interval/{tag}/high")
        )
        assert len(lows) == len(steps) and (lows <= values).all() and (values <= highs).all()
        assert "score" not in tag or "mcts" in tag or (highs - lows).max() < 0.45  # as twenty games give


def test_the_outside_curve_is_of_the_member_that_leads_now(tmp_path):
    flags = "--size-population 3 --total-iterations 30 --num-workers 0 --update-epochs 1"
    curves = scalars(train(tmp_path / "run", f"--env-id {ROOT}/tests/written_games.py:Coin", flags))
    members = [dict(curve) for tag, curve in curves.items() if tag.startswith("rating/")]
    assert len(curves["outside/return"]) > 3
    assert all(value == max(one.get(step, 0) for one in members) for step, value in curves["outside/return"])


def test_a_slow_function_still_gets_a_result_which_is_marked_incomplete(tmp_path, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    monkeypatch.setattr("time.sleep", lambda seconds: clock.append(clock.pop() + 10 * seconds))
    arena(
        f"evaluate {JUDGED_GAMES}:slow random --env-id {JUDGED_GAMES}:Heap --num-workers 0 --max-seconds 12 --out",
        tmp_path,
    )
    assert 8 <= int(read_csv(tmp_path / "returns.csv")[0]["games"]) < 200
    assert not json.loads((tmp_path / "conditions.json").read_text())["results"]["round_robin"]["finished"]


def test_a_sweep_ranks_within_each_game_and_names_a_best_only_by_a_clear_lead():
    def rows(game, measure, group, values):
        about = {"game": game, "group": group, "measure": measure, "ranked_by": measure, "best": True}
        return [about | {"run": f"{group}{n}", "value": value, "actions": "argmax"} for n, value in enumerate(values)]

    pole = rows("pole", "return", "a", [180, 187, 194]) + rows("pole", "return", "b", [20, 21, 22])
    summary = summarise(
        pole + rows("board", "score", "c", [0.4, 0.5, 0.6]) + rows("board", "score", "d", [0.4, 0.55, 0.7])
    )
    assert [line["group"] for line in summary] == ["a", "b", "d", "c"]
    assert best_in_words(summary[:2]).startswith("Best setting: a") and "No setting" in best_in_words(summary[2:])


def test_an_interval_over_three_seeds_covers_the_truth():
    rng = np.random.default_rng(0)
    assert 0.93 < np.mean([interquartile_mean(rng.normal(size=3)).side_of(0) == 0 for _ in range(1000)]) < 0.97


def test_curves_of_runs_that_share_no_step_are_still_averaged():
    curves = [np.array([[10, 1.0], [30, 3.0]]), np.array([[5, 1.5], [25, 3.5]])]
    assert across_seeds(curves)[:, :2].tolist() == [[10, 1.5], [25, 3.0]]


@pytest.mark.parametrize(("simulations", "moves"), [(16, 16), (9, 7), (5, 4)])
def test_gumbel_search_favours_none_of_equal_moves(simulations, moves):
    spec, rng = describe("connect_four"), np.random.default_rng(0)
    games = Host(spec, 3000).open(3000)
    games.reset(np.zeros(3000))
    args = alphazero.Args(simulations=simulations, gumbel_moves=moves)

    def evaluate(obs, masks, seats, labels):  # whatever is tried looks better than what is not
        return masks / 7, np.where(seats == 1, -0.3, 0).astype(np.float32)

    search = Search(spec, simulations)
    found = search.guide(
        games.positions(np.arange(3000)), evaluate, lambda trees: alphazero.gumbel_search(args, rng, trees)
    )
    assert found[0].mean(0) == pytest.approx([1 / 7] * 7, abs=0.015)


def test_an_export_breaks_mirror_ties_as_load_policy_does(tmp_path, small_run):
    import onnxruntime

    arena("export", small_run, "--out", tmp_path / "bot.onnx")
    policy, halves = load_policy(small_run), np.random.default_rng(0).integers(2, size=(200, 6, 4, 2))
    boards, mask = np.concatenate([halves, halves[:, :, -2::-1]], 2), np.int8([1, 1, 1, 0, 1, 1, 1])
    inputs = {
        "observation": np.float32(boards),
        "action_mask": np.tile(mask, (200, 1)),
        "seat": np.zeros(200, np.int64),
    }
    (probabilities,) = onnxruntime.InferenceSession(tmp_path / "bot.onnx").run(["probabilities"], inputs)
    moves = [policy.act(board, 0, mask) for board in boards]
    assert probabilities.argmax(1).tolist() == moves and max(moves) < 3


def test_pictures_are_scaled_as_the_export_describes():
    picture = np.random.default_rng(0).integers(256, size=(210, 160, 1), dtype=np.uint8)
    scaled = picture[..., 0].astype(float)
    for axis, size in enumerate(scaled.shape):
        places = (np.arange(84) + 0.5) * (size - 1) / 84
        scaled = np.apply_along_axis(lambda row, at=places: np.interp(at, np.arange(len(row)), row), axis, scaled)
    assert (
        np.abs(Frames({"stack": 1, "grey": False, "resize": True}).push(picture)[..., 0] - scaled.astype(int)).max()
        <= 1
    )


def test_a_card_game_that_random_play_never_scores_in_is_judged_by_its_returns():
    assert Measure.of(describe("openspiel/gin_rummy")).name == "return"


def test_a_game_that_always_repeats_counts_once_for_each_seat():
    spec = describe(f"{JUDGED_GAMES}:Fist")
    with Host(spec, 4, 0) as host:
        (record,), _ = meet(
            host, [load_player(f"{JUDGED_GAMES}:{name}", spec) for name in ("zero", "one")], [(0, 1)], 20, 0
        )
    assert (record.score, record.distinct, Measure.of(spec).side(record)) == (0.5, 2, 0)
