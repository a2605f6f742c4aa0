"""However a run is stopped, it saves what there is, says why once, and gives an honest status."""

import errno
import io
import os
import signal
import sys
import time
from unittest import mock

import pytest
from conftest import ROOT, One, resume, state_of, train, words

import ppo_selfplay
from arena import check_game, stops
from arena.__main__ import main
from arena.common.user_code import load_object
from arena.games import Host, game_seeds
from arena.games.examining.probe import describe
from arena.games.stepping.watchdog import watchdog
from arena.play.matches import duels
from arena.play.players import FunctionPlayer
from arena.tools._scripts import check_settings
from benchmarks.faults import FLAGS
from benchmarks.stops import harass

pytestmark = pytest.mark.usefixtures("no_figures")
GAMES = ROOT / "tests/awkward_games.py"


def duel(then, after=0):
    load_object(f"{GAMES}:Duel").moves = 0
    return "--env-id", One(f"{GAMES}:Duel"), "--env-kwargs", One(f"{{after: {after}, then: {then}}}")


@pytest.mark.skipif(sys.platform != "linux", reason="the harness reads /proc")
@pytest.mark.slow
def test_members_that_train_side_by_side_stop_safely(tmp_path):
    faults = ["SIGINT at launch", "SIGHUP", "game exits"]
    assert list(harass("side_by_side", tmp_path, faults, seed=0)) == faults


def test_a_closed_pipe_does_not_stop_training(tmp_path, monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        assert state_of(train(tmp_path / "run", "--total-iterations 3"))["finished"]


def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(shown := io.BytesIO(), "ascii"))
    assert state_of(train(tmp_path / "棋", "--total-iterations 1"))["finished"]
    assert rb"\u68cb" in shown.getvalue()


@pytest.mark.parametrize(("then", "after"), [("exit when made", 0), ("exit", 5), ("exit", 20_000)])
def test_a_game_that_exits_fails_the_run_in_every_phase(tmp_path, refused, then, after):
    message = refused(train, tmp_path / "run", *duel(then, after), "--num-workers 0 --total-iterations 999", status=1)
    assert "awkward_games.py:Duel" in message and "sys.exit" in message
    if after > 5:
        assert state_of(tmp_path / "run")["iteration"] > 0


def test_the_tools_report_a_game_that_exits(tmp_path, refused):
    (tmp_path / "game.py").write_text("import sys; sys.exit()")
    assert "sys.exit" in refused(main, words("evaluate random random --env-id", f"{tmp_path}/game.py:make"), status=1)
    assert "sys.exit" in check_game(f"{GAMES}:Duel", {"then": "exit"})[0]


def test_a_signal_reaches_a_game_that_hangs(tmp_path, refused, monkeypatch):
    monkeypatch.setattr(stops, "GRACE", 0.05)
    flags = *duel("signal and hang", 20_000), "--num-workers 0 --total-iterations 999 --game-timeout 1000"
    refused(train, tmp_path / "run", *flags, status=128 + signal.SIGTERM)
    assert state_of(tmp_path / "run")["iteration"] > 0 and not state_of(tmp_path / "run")["finished"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_cuts_a_long_update_short(tmp_path, monkeypatch, capsys, number):
    monkeypatch.setattr(stops, "GRACE", 0)
    step, calls = ppo_selfplay.ppo_loss, []

    def signal_first(*given):
        calls.append(signal.raise_signal(number))
        return step(*given)

    monkeypatch.setattr(ppo_selfplay, "ppo_loss", signal_first)
    earlier = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    with pytest.raises(SystemExit) as stopped:
        train(tmp_path / "run", "--update-epochs 1000")
    signal.signal(signal.SIGHUP, earlier)
    assert (stopped.value.code, len(calls)) == (128 + number, 1)
    assert "".join(capsys.readouterr()).count(f"Stopped by {number.name}") == 1
    assert not stops.wanted()


def test_the_time_limit_cuts_an_iteration_short_and_a_run_that_never_trained_says_so(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(stops, "GRACE", 0)
    monkeypatch.setattr("arena.run.run.OVERTIME", 0)
    train(tmp_path / "run", "--update-epochs 10000 --num-minibatches 64 --max-seconds 0.5")
    output = capsys.readouterr().out
    assert "never trained" in output and "at --max-seconds 0.5." in output and state_of(tmp_path / "run")["finished"]


def test_a_game_that_never_ends_is_judged_by_its_returns_so_far():
    spec = describe(f"{GAMES}:Endless")
    assert not spec.ends
    spec.typical_length = 10
    players = [FunctionPlayer("", lambda _, action=action: action, 1) for action in (0, 1)]
    with Host(spec, 2, 0) as host:
        scores, played = duels(host, players, [(0, 1)], range(1), int(game_seeds(1, 0)[0]), opening=(0, 0))
    assert scores.tolist() == [[[1, 1]]] and played.returns.tolist() == [[5, -5], [-5, 5]]


@pytest.mark.slow
def test_brexit_learns_from_a_game_that_never_ends(tmp_path, monkeypatch):
    monkeypatch.setattr("brexit.LONGEST_STRETCH", 10)
    flags = FLAGS["brexit"], "--width 8 --games-per-generation 2 --eval-games 2 --total-iterations 1"
    run = train(tmp_path / "run", "--env-id", One(f"{GAMES}:Endless"), *flags, script="brexit")
    assert 0 < state_of(run)["parts"]["buffer"]["added"] <= 20


@pytest.mark.slow
def test_brexit_survives_a_generation_in_which_it_never_moves(tmp_path):
    game = "--env-id upset_downset --env-kwargs", One("{n: 3}")
    flags = "--opponents random --games-per-generation 1 --simulations 2 --eval-games 2 --width 8 --total-iterations 12"
    rows = state_of(train(tmp_path / "run", *game, flags, script="brexit"))["parts"]["apprentice"]["notes"]["winrates"]
    assert len(rows) == 12
    resume(tmp_path / "run", "--total-iterations 13", script="brexit")


def test_what_a_game_prints_is_not_taken_for_the_scripts_answer(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    (preview,) = check_settings("ppo_selfplay", [{"env_id": f"{GAMES}:Duel", "env_kwargs": {"then": "print"}}])
    assert preview["resolved"]["env_kwargs"] == {"then": "print"}


def test_a_full_disk_at_launch_is_a_failure_and_not_bad_input(tmp_path, monkeypatch, refused):
    monkeypatch.setattr("filelock.FileLock.acquire", mock.Mock(side_effect=OSError(errno.ENOSPC, "No space")))
    assert "Free some space" in refused(train, tmp_path / "run", status=1)


@pytest.mark.parametrize(
    ("program", "is_it"), [("ppo_pbt.py", True), ("arena-ppo-pbt", True), ("my_ppo_pbt.py", False)]
)
def test_a_program_that_wraps_a_script_is_not_that_script(monkeypatch, program, is_it):
    monkeypatch.setattr(sys, "argv", [program])
    assert stops.is_the_program("ppo_pbt") == is_it


def test_the_watchdog_wakes_for_the_time_limit_however_patient_it_is():
    with stops.noting(), watchdog(4000):
        stops.requests.deadline = time.monotonic() + 100
        signal.raise_signal(signal.SIGALRM)
        assert 0 < signal.getitimer(signal.ITIMER_REAL)[0] < 100 + 2 * stops.GRACE
