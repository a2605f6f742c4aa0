"""evaluate, play and export."""

import io
import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, One, arena, scalars, toy, train, written
from PIL import Image

from arena import load_policy
from arena.common.statistics import wilson
from arena.games import Host, game_seeds
from arena.games.examining.probe import describe
from arena.judge.tables import read_csv
from arena.judge.tournament import upsets
from arena.play import load_player
from arena.play.decisions import exact_exploitability
from arena.play.matches import play
from arena.play.players import RandomPlayer
from arena.play.records import count_evidence
from arena.search.uct import UctPlayer
from arena.tools._players import Entry
from benchmarks.common import score_against_open_spiel

pytestmark = pytest.mark.usefixtures("no_figures")

TRICKS = One(f"{ROOT}/examples/tricks.py:make")


@pytest.fixture(scope="module")
def judged(small_run, tmp_path_factory):
    run = shutil.copytree(small_run, tmp_path_factory.mktemp("judged") / "$a$ <b>*run*")
    arena("evaluate", run, "--snapshots 8 --games 40")
    arena("evaluate", run, "--mcts-strength --games 20 --mcts-cap 64")
    return run


def test_a_run_is_judged_on_a_spread_of_its_history(judged):
    ratings, cells = (read_csv(judged / "evaluation" / name) for name in ("ratings.csv", "win_rates.csv"))
    assert len(ratings) == 8 and {row["timesteps"] for row in ratings} >= {"0"} and len(cells) == 56
    assert sum(float(row["nash_weight"]) for row in ratings) == pytest.approx(1, abs=1e-4)
    assert all(float(row["elo_low"]) < float(row["elo"]) < float(row["elo_high"]) for row in ratings)
    score = {(cell["player"], cell["opponent"]): float(cell["score"]) for cell in cells}
    assert all(score[a, b] + score[b, a] == pytest.approx(1) for a, b in score)
    assert {"evaluation/win_rates", "evaluation/mcts_strength"} <= set(scalars(judged / "evaluation"))


def test_known_players_are_ranked_in_order(tmp_path):
    arena("evaluate random mcts:300 mcts:20", toy("first_legal"), "--games 40 --out", tmp_path)
    best, second, *_ = read_csv(tmp_path / "ratings.csv")
    assert [best["player"], second["player"], float(best["nash_weight"])] == ["mcts:300", "mcts:20", 1]
    assert float(best["in_support"]) > 0.95


def test_repeated_games_count_once(tmp_path):
    run = train(tmp_path / "run", "--env-id classic/tictactoe --total-iterations 1 --num-workers 0")
    arena("evaluate", run, run, "--games 400 --num-workers 0 --out", tmp_path)
    cell = read_csv(tmp_path / "win_rates.csv")[0]
    assert float(cell["score"]) == 0.5 and 20 < int(cell["distinct_games"]) <= 2 * (1 + 9 + 72)


def test_repeats_count_once_whatever_the_traits_say_and_sampling_gives_variety(tmp_path, capsys):
    game = "--env-id classic/tictactoe --perfect-information false --no-hidden-information --num-workers 0"
    run = train(tmp_path / "run", game, "--total-iterations 1")
    cells = {}
    for flag in ("", "--sample"):
        arena("evaluate", run, run, "--games 40 --num-workers 0 --out", tmp_path, flag)
        cells[flag] = read_csv(tmp_path / "win_rates.csv")[0]
    assert (cells[""]["distinct_games"], cells[""]["actions"]) == ("2", "argmax") and float(cells[""]["low"]) < 0.1
    assert (
        int(cells["--sample"]["distinct_games"]) > 35
        and "trained players sample their moves" in capsys.readouterr().out
    )


def test_intervals_cover_the_truth_when_most_games_repeat():
    rng, covered = np.random.default_rng(0), []
    for _ in range(1000):  # 400 games along 40 lines of unequal popularity, each of which is won with chance 0.7
        lines = rng.choice(40, 400, p=rng.dirichlet(np.ones(40)))
        low, high = wilson((rng.random(40) < 0.7)[lines].mean(), count_evidence(lines, np.zeros((400, 2)))[1])
        covered.append(low <= 0.7 <= high)
    assert 0.9 < np.mean(covered) < 0.99


def test_exploitability_is_that_of_the_way_of_acting_that_is_asked_for(tmp_path):
    run = train(
        tmp_path / "run", "--env-id openspiel/kuhn_poker --total-iterations 1 --learning-rate 1e-9 --average none"
    )
    found = {}
    for flag in ("--sample", "--no-sample"):
        arena("evaluate", flag, run, "--exploitability --out", tmp_path)
        (row,) = read_csv(tmp_path / "exploitability.csv")
        found[row["actions"]] = float(row["exploitability"])
    assert found["sample"] == pytest.approx(11 / 24, abs=0.01)  # an untrained policy is close to uniform
    assert found["argmax"] * 12 == pytest.approx(round(found["argmax"] * 12), abs=1e-3)  # six deals, two seats


@pytest.mark.parametrize("workers", [0, 2])
def test_plain_search_solves_a_python_game_without_disturbing_it(workers):
    with Host(describe(written("Stones")), 4, workers) as host:
        players = [load_player("mcts:200", host.spec), RandomPlayer()]
        played = play(host, players, np.array([[0, 0], [0, 1]] * 4), game_seeds(8, 0), opening=(0, 0))
    assert played.returns.tolist() == [[1, -1]] * 8  # of five stones, the first player can always take the last


def test_plain_search_refuses_a_game_that_cannot_be_copied(refused):
    assert "cannot be copied" in refused(
        arena, "evaluate random mcts:5 --copyable false --env-id", One(written("Stones"))
    )


def test_only_an_earlier_snapshot_of_the_same_history_is_an_upset():
    entries = [Entry("", "", None, None, line, steps) for line, steps in [("a", 1), ("a", 2), ("b", 3)]]
    assert upsets(entries, ~np.eye(3, dtype=bool)) == [(0, 1)]


def test_our_uct_is_level_with_open_spiels():
    assert score_against_open_spiel(UctPlayer(60), 60, 1000) == pytest.approx(0.5, abs=0.05)


def test_exact_exploitability_of_random_kuhn_poker(tmp_path):
    arena("evaluate random --env-id openspiel/kuhn_poker --exploitability --num-workers 0 --out", tmp_path)
    assert float(read_csv(tmp_path / "exploitability.csv")[0]["exploitability"]) == pytest.approx(11 / 24, abs=1e-5)
    assert exact_exploitability(describe("openspiel/hex", {"board_size": 5}), None) is None


@pytest.mark.slow
def test_a_trained_response_gives_a_lower_bound(tmp_path):
    flags = "--env-id classic/rps --exploitability --exploiter-seconds 3 --games 20 --num-workers 0 --out"
    arena("evaluate", toy("always_rock"), flags, tmp_path)
    (row,) = read_csv(tmp_path / "exploitability.csv")
    assert row["method"] == "lower bound" and 0 < float(row["exploitability"]) <= 15


def test_a_defector_among_cooperators(tmp_path):
    arena(
        "evaluate", toy("always_one"), "--background", toy("always_rock"), "--env-id", toy("dilemma"), "--out", tmp_path
    )
    (row,) = read_csv(tmp_path / "background.csv")
    assert [float(row[key]) for key in ("focal", "background", "equality")] == [5, 0, 1]
    arena("evaluate", toy("always_one"), toy("always_rock"), "--env-id", toy("dilemma"), "--games 4 --out", tmp_path)
    assert [float(row["return"]) for row in read_csv(tmp_path / "cross_play.csv")] == [1, 5, 0, 3]


def test_what_cannot_be_judged_is_refused(tmp_path, small_run, refused):
    tennis = train(tmp_path / "tennis", "--env-id tennis_2t1p --total-iterations 1")
    (tmp_path / "bad.pt").write_bytes(b"not a snapshot")
    assert "a different game" in refused(arena, "evaluate", small_run, tennis)
    assert "bad.pt is damaged" in refused(arena, "evaluate", small_run, tmp_path / "bad.pt")
    assert "competitive" in refused(arena, "evaluate random --env-id CartPole-v1 --mcts-strength")
    assert "not one choice from a list" in refused(arena, "play random --env-id Pendulum-v1")
    assert not list(tmp_path.glob("*/evaluation"))


def test_a_person_gets_hints_and_second_chances(small_run, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.StringIO("?\n8\nfour\n" + "4\n" * 4))
    arena("play", toy("first_legal"))
    output = capsys.readouterr().out
    assert "'8' is not a legal move" in output and "O . . X . . ." in output and "You win." in output
    monkeypatch.setattr(sys, "stdin", io.StringIO("?\nquit\n"))
    arena("play", small_run, "--seat player_1")
    assert re.search(r"it would play \d: \d+%", capsys.readouterr().out)


def test_a_person_sees_only_their_own_cards(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.StringIO("quit\n"))
    arena("play random --seed 1 --env-id", TRICKS)
    output = capsys.readouterr().out
    table = re.search("Table: (.*)", output)[1]
    assert len(set(re.findall(r"\b[TJQKA][CDHS]\b", output))) == 5 + table.count("player")
    monkeypatch.setattr(sys, "stdin", io.StringIO("bet\nbet\n"))
    arena("play random --seed 1 --env-id openspiel/kuhn_poker")
    assert re.search(r"Your card: [JQK]\nIn the pot: player_0: 1, player_1: 1\nMoves: Pass", capsys.readouterr().out)


@pytest.mark.parametrize("game", ["tennis_2t2p", "openspiel/tic_tac_toe"])
def test_two_players_are_recorded(tmp_path, game):
    arena("play random random --seed 0 --env-id", game, "--out", tmp_path / "game.gif")
    assert Image.open(tmp_path / "game.gif").n_frames > 5


def test_the_exported_player_runs_as_the_docs_show(tmp_path, small_run, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arena("export", small_run)
    (code,) = [c for c in re.findall("```python\n(.*?)```", (ROOT / "docs/export.md").read_text(), re.S) if "onnx" in c]
    exec(code, scope := {})
    expected = load_policy(small_run).probs(scope["seen"], "player_0")
    np.testing.assert_allclose(scope["probabilities"][0], expected, atol=1e-5)
    assert json.loads((tmp_path / "policy.json").read_text())["inputs"]["observation"]["shape"] == ["batch", 6, 7, 2]
    assert str(ROOT).encode() not in (tmp_path / "policy.onnx").read_bytes()


@pytest.mark.parametrize(
    ("game", "flags"), [("aim", "--num-learning-policies all --no-shuffle-seats"), ("branches", "")]
)
@pytest.mark.slow
def test_export_covers_line_ups_bounds_branches_and_scaling(tmp_path, capsys, game, flags):
    run = train(tmp_path / "run", "--env-id", toy(game), "--total-iterations 3", flags)
    arena("export", run, "--out", tmp_path / "a.onnx")
    assert float(re.search(r"within (\S+)\.", capsys.readouterr().out)[1]) < 1e-4


@pytest.mark.slow
def test_an_attack_on_random_poker_comes_near_its_exact_exploitability_and_never_above(tmp_path):
    arena("evaluate random --env-id openspiel/kuhn_poker --attack --exploiter-seconds 4 --out", tmp_path)
    (row,) = read_csv(tmp_path / "attack.csv")
    assert float(row["exact_exploitability"]) == pytest.approx(11 / 24, abs=1e-5)
    assert 0.3 < float(row["response_gain"]) <= 11 / 24 + 1e-5


@pytest.mark.slow
def test_an_attack_logs_a_game_that_the_response_won(tmp_path, capsys):
    arena("evaluate random --attack --exploiter-seconds 4 --out", tmp_path)
    (row,) = read_csv(tmp_path / "attack.csv")
    game = json.loads((Path(row["response"]) / "win.jsonl").read_text())
    assert float(row["response_score_low"]) > 0.6 and "the response beat random" in capsys.readouterr().out
    state = pytest.importorskip("pyspiel").load_game("connect_four").new_initial_state()
    for action in game["actions"]:
        state.apply_action(action)
    assert state.returns() == [1 if player == "response" else -1 for player in game["players"].values()]


def test_an_attack_needs_rivals(tmp_path, capsys):
    with pytest.raises(SystemExit):
        arena("evaluate random --env-id CartPole-v1 --attack --out", tmp_path)
    assert "--attack needs rivals" in capsys.readouterr().err
