"""No secret is shown, no file is lost, and no code runs unasked."""

import io
import json
import re
import shlex
import shutil
import sys
from collections import deque

import numpy as np
import pytest
import torch
from conftest import BRIEFLY, JUDGED_GAMES, One, arena, resume, train

from arena import load_policy
from arena.common.user_code import load_object
from arena.errors import RunError
from arena.games.adapters.copies import is_open
from arena.games.worlds.base import Open
from arena.judge.tables import read_csv
from arena.search import Search
from arena.tools._players import GameArgs, find_game
from arena_utils import SnapshotId, SnapshotPool, load_file, save_file

pytestmark = pytest.mark.usefixtures("no_figures")
PEEKING = "--perfect-information|--fair-copies|--moves-seen"


def search_sees_the_true_game(run, name):
    game, policy = load_object(name)(), load_policy(run, simulations=4)
    game.reset(seed=0)
    policy.act(game.observe("seat_0"), "seat_0", game=game)
    return isinstance(search := policy._search._search, Search) or isinstance(search.determinizer.source, Open)


def tools_see_the_true_game(run):
    return is_open(find_game(GameArgs(), [str(run)], []))


def test_nothing_suggests_peeking_at_a_dealt_hand(tmp_path, capsys, refused):
    run = train(tmp_path / "run", f"--env-id {JUDGED_GAMES}:HighCard", BRIEFLY)
    said = capsys.readouterr().out + (run / "description.txt").read_text().split("Moves are seen")[0]
    said += refused(train, tmp_path / "b", f"--env-id {JUDGED_GAMES}:HighCard", script="alphazero")
    assert "shuffled deck" in said and not re.search(PEEKING, said)


@pytest.mark.parametrize(
    ("game", "flags"),
    [
        (f"{JUDGED_GAMES}:HighCard", "--perfect-information true --fair-copies true"),
        (f"{JUDGED_GAMES}:Fist", "--perfect-information true"),
        (f"{JUDGED_GAMES}:Fist", "--moves-seen true --fair-copies true"),
        ("openspiel/kuhn_poker", "--perfect-information true --fair-copies true"),
    ],
)
def test_a_claim_that_play_disproves_opens_nothing(tmp_path, capsys, refused, game, flags):
    assert "is refused" in refused(train, tmp_path / "b", "--env-id", game, flags, script="alphazero")
    run = train(tmp_path / "run", "--env-id", game, flags, BRIEFLY)
    assert "the claim that it is open is refused" in capsys.readouterr().out
    assert not tools_see_the_true_game(run) and not is_open(load_policy(run).spec)


def test_a_false_claim_that_an_earlier_release_stored_is_tested_before_search(tmp_path, refused):
    run = train(tmp_path / "run", f"--env-id {JUDGED_GAMES}:HighCard --perfect-information true", BRIEFLY)
    snapshot = load_file(path := max(run.glob("pool/*/*/*.pt")), "snapshot")
    snapshot["game"] |= {"fair_copies": True, "disproved": []}
    snapshot["game"]["evidence"]["fair_copies"] = "a flag says so"
    save_file(path, "snapshot", snapshot)
    assert not search_sees_the_true_game(run, f"{JUDGED_GAMES}:HighCard") and not tools_see_the_true_game(run)


def test_what_a_game_now_declares_beats_the_saved_guess(tmp_path, edit, monkeypatch, capsys, refused):
    run = train(tmp_path / "run", "--env-id", name := f"{tmp_path}/mine.py:Heap", BRIEFLY)
    assert search_sees_the_true_game(run, name) and tools_see_the_true_game(run)
    edit("DECLARED = {}", 'DECLARED = {"perfect_information": False}')
    monkeypatch.setattr(sys, "stdin", io.StringIO("quit\n"))
    arena("play", run, "--seat 1")
    assert "seat_0 moved, unseen." in capsys.readouterr().out
    assert not search_sees_the_true_game(run, name) and not tools_see_the_true_game(run)
    resume(run, "--total-iterations 3")
    assert not load_policy(run).spec.may_show_all


def test_files_that_nobody_named_are_not_overwritten(tmp_path, small_run, monkeypatch, refused):
    monkeypatch.chdir(tmp_path)
    theirs = ["game.json", "model.onnx", "policy.onnx", "game.gif", "ratings.csv"]
    for name in theirs:
        (tmp_path / name).write_text("film,stars\nUp,5\n")
    assert "game.json would be" in refused(arena, "export", small_run, "--out game.onnx")
    assert "policy.onnx would be" in refused(arena, "export", small_run)
    assert "must end in .gif" in refused(arena, "play random random --out model.onnx")
    assert "game.gif would be" in refused(arena, "play random random")
    assert "ratings.csv is not ours" in refused(arena, "evaluate random random --out .")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(theirs, "film,stars\nUp,5\n")
    for _ in range(2):  # what is named, and then what we wrote, may go
        arena("export", small_run, "--out model.onnx")
    arena("play random random --out game.gif")
    arena("play random random")


@pytest.mark.slow
def test_a_result_of_other_conditions_replaces_none_and_leaves_nothing_stale(tmp_path):
    def evaluate(*flags):
        arena(f"evaluate {JUDGED_GAMES}:zero random --env-id {JUDGED_GAMES}:Heap --games 4 --out", tmp_path, *flags)

    evaluate()
    evaluate("--mcts-strength --mcts-cap 2")
    first = (tmp_path / "win_rates.csv").read_bytes()
    evaluate()
    assert (tmp_path / "mcts_budgets.csv").exists() and not (tmp_path / "earlier").exists()
    evaluate("--env-kwargs", One("{last_loses: true}"))
    assert (tmp_path / "earlier/1/win_rates.csv").read_bytes() == first and not list(tmp_path.glob("*mcts*"))
    now, then = (
        json.loads((path / "conditions.json").read_text())["results"] for path in (tmp_path, tmp_path / "earlier/1")
    )
    assert now["round_robin"]["rules"]["env_kwargs"] == {"last_loses": True} and len(then) == 2
    (tmp_path / "conditions.json").unlink()  # as an earlier release left it
    evaluate()
    assert (tmp_path / "earlier/2/ratings.csv").exists()


@pytest.mark.slow
def test_snapshots_that_were_named_outlast_thinning(tmp_path):
    run = train(tmp_path / "run", "--max-snapshots 4 --iterations-per-reload 1 --total-iterations 8 --num-envs 512")
    arena("evaluate", run, "--games 4")
    resume(run, "--total-iterations 40")
    named = [row["source"] for row in read_csv(run / "evaluation/ratings.csv")]
    entries = torch.load(run / "state.pt")["parts"]["history"]["entries"]
    named += [run / f"pool/policy_0/member_0/iteration_{one['id'][2]:06}.pt" for one in entries]
    assert len(entries) > 2 and all(map(load_policy, named))


def test_thinning_stays_even_while_recent_snapshots_are_in_use(tmp_path):
    pool = SnapshotPool(tmp_path, max_snapshots=4, notify=lambda _: None)
    pool.in_use = lambda: set(pool.ids()[-4:]) & {SnapshotId(0, 0, iteration - back) for back in range(4)}
    for iteration in range(32):
        pool.add(SnapshotId(0, 0, iteration), {"weights": {}})
    assert np.diff([one.iteration for one in pool.ids()]).max() <= 16 and len(pool) <= 8


def test_numpy_values_in_a_state_come_back_and_what_cannot_is_refused_at_once(tmp_path):
    notes = {"mean": np.float32(0.5), "count": np.int64(3), "rows": np.eye(2), "flag": np.True_}
    save_file(path := tmp_path / "state.pt", "state", {"notes": notes})
    with pytest.raises(RunError, match="collections.deque"):
        save_file(path, "state", {"notes": deque()})
    loaded = load_file(path, "state")["notes"]
    assert all(
        np.array_equal(loaded[name], value) and type(loaded[name]) is type(value) for name, value in notes.items()
    )


def test_a_users_own_game_is_named_once_and_a_strangers_gets_the_command(tmp_path, monkeypatch, refused):
    run = shutil.move(train(tmp_path / "run", f"--env-id {JUDGED_GAMES}:Heap", BRIEFLY), tmp_path / "moved run")
    arena("evaluate", run, "--games 2")
    monkeypatch.setattr("platformdirs.user_state_path", lambda name: tmp_path / "another machine")
    _, _, _, *command = shlex.split(refused(arena, "evaluate", run, "--games 2").splitlines()[-1])
    assert command == ["evaluate", str(run), "--games", "2", "--env-id", f"{JUDGED_GAMES}:Heap"]
    arena(*map(One, command))


def test_a_run_cannot_give_a_known_game_arguments_of_its_own(tmp_path, refused):
    run = train(tmp_path / "run", f"--env-id {JUDGED_GAMES}:Heap", BRIEFLY)
    snapshot = load_file(path := max(run.glob("pool/*/*/*.pt")), "snapshot")
    snapshot["game"]["env_kwargs"] = {"last_loses": "anything"}
    save_file(path, "snapshot", snapshot)
    assert "never runs code" in refused(arena, "play", path)
