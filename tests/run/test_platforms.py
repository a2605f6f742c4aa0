"""What our libraries' documents say of Windows, notebooks and GPUs, tried with stand-ins."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
from multiprocessing import Pipe
from pathlib import Path
from unittest import mock

import psutil
import pytest
import torch
from conftest import ROOT, settled, state_of, train, words

from arena.common import processes
from arena.errors import GameError, RunError, exits_cleanly
from arena.judge.tables import read_csv
from arena.nn import fast
from arena.nn.optimizer import orthogonalise
from arena.play import matches
from arena.run import Actors, machine, ranks
from arena.run.actors import Mailbox
from arena.tools._scripts import ask_to_stop

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture
def any_device(monkeypatch):
    monkeypatch.setattr(machine, "choose_device", lambda name, weights: name)


def test_resuming_on_another_device_keeps_the_runs_length(tmp_path, any_device):
    run = train(tmp_path / "run", "--device cpu --total-iterations 1")
    state = state_of(run)
    state["args"] |= {"total_iterations": None, "total_timesteps": 10_000_000}
    torch.save(state | {"given": ["device"]}, run / "state.pt")
    assert settled("ppo_selfplay", "--precision float32 --device cuda --resume", run).args.total_timesteps == 10_000_000


def test_muon_is_exact_under_autocast_and_lowered_precision():
    torch.manual_seed(0)
    matrix = torch.randn(64, 2) @ torch.randn(2, 128) + 1e-4 * torch.randn(64, 128)  # of low rank, as gradients are
    (expected,) = orthogonalise([matrix])
    matmul, earlier = torch.backends.mkldnn.matmul, torch.backends.mkldnn.matmul.fp32_precision
    try:
        matmul.fp32_precision = "bf16"
        with torch.autocast("cpu", torch.bfloat16):
            assert torch.equal(orthogonalise([matrix])[0], expected) and matmul.fp32_precision == "bf16"
    finally:
        matmul.fp32_precision = earlier


def test_a_gpu_that_is_full_or_has_no_triton_gives_a_message(monkeypatch, refused):
    from torch._inductor.exc import TritonMissing

    full = mock.Mock(side_effect=torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB"), __name__="main")
    assert "the memory ran out" in refused(exits_cleanly(full), status=1)
    monkeypatch.setattr(torch, "compile", lambda *_, **__: mock.Mock(side_effect=TritonMissing(None)))
    with pytest.raises(RunError, match="train without it.*triton"):
        fast._compiled.__wrapped__("cuda")()


def test_matches_seed_the_gpus_and_give_their_streams_back(monkeypatch):
    generator = torch.Generator().manual_seed(1)
    stand_in = {"is_initialized": lambda: True, "device_count": lambda: 1, "default_generators": (generator,)}
    stand_in |= {
        "get_rng_state": lambda _: generator.get_state(),
        "set_rng_state": lambda state, _: generator.set_state(state),
    }
    for name, value in stand_in.items():
        monkeypatch.setattr(torch.cuda, name, value)
    with matches.own_random_streams(7):
        assert generator.initial_seed() == 7
    assert generator.initial_seed() == 1


def test_every_tensor_travels_between_ranks_as_an_array():
    sent = [
        torch.ones(2, dtype=torch.bfloat16),
        torch.nn.Parameter(torch.ones(())),
        torch.ones(2, 3, dtype=torch.bool).T,
    ]
    assert b"_rebuild" not in (packed := ranks._packed(sent))
    torch.testing.assert_close(pickle.loads(packed), sent)


def test_only_a_lost_connection_is_called_a_dead_rank():
    with pytest.raises(RuntimeError, match="CUDA out of memory"), ranks._together():
        raise RuntimeError("CUDA out of memory")
    with pytest.raises(RunError, match="Another rank died"), ranks._together():
        raise RuntimeError("[gloo/transport/tcp/pair.cc] Connection closed by peer")


def test_ctrl_c_that_interrupts_a_wait_as_on_windows_still_saves(tmp_path, monkeypatch, refused):
    wait, calls = processes.wait, []

    def interrupted(lines, seconds):
        calls.extend(ready := wait(lines, seconds))
        if len(calls) == 3:
            calls.append(signal.raise_signal(signal.SIGINT))
            raise InterruptedError
        return ready

    monkeypatch.setattr(processes, "wait", interrupted)
    flags = "--num-actors 1 --num-envs 8 --width 16 --total-iterations 50"
    refused(train, tmp_path / "run", flags, script="impala", status=130)
    assert state_of(tmp_path / "run")["iteration"] >= 2


def test_a_table_that_a_spreadsheet_has_locked_does_not_end_training(tmp_path, monkeypatch):
    replace, refusals = Path.replace, [1, 1]

    def locked(path, target):
        if target.suffix == ".csv" and target.exists() and refusals and refusals.pop():
            raise PermissionError(13, "Access is denied")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", locked)
    with pytest.warns(UserWarning, match="lineage.csv is locked"):
        run = train(tmp_path / "run", "--size-population 2 --total-iterations 12", script="ppo_pbt")
    assert state_of(run)["finished"] and len(read_csv(run / "lineage.csv")) >= 2


def test_on_windows_a_sweep_stops_its_runs_by_ctrl_break(monkeypatch):
    monkeypatch.setattr(signal, "CTRL_BREAK_EVENT", 1, raising=False)
    ask_to_stop(process := mock.Mock())
    assert process.mock_calls == [mock.call.send_signal(1)]


NOTEBOOK = f"""
import runpy, signal, subprocess, sys, threading, gymnasium
child = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)

class Mine(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)
    def reset(self, seed=None, options=None):
        return 0, {{}}
    def step(self, action):
        return 0, float(action), True, False, {{}}

import ppo_selfplay
small = "--num-envs 8 --num-steps 8 --width 16 --num-threads 1".split()
ppo_selfplay.main([*small, *"--env-id __main__:Mine --num-workers 2 --total-iterations 2 --run-dir mine".split()])

from arena.run import Run
Run.advance = lambda *_: signal.raise_signal(signal.SIGINT)
sys.argv = [{str(ROOT / "ppo_selfplay.py")!r}, *small, "--run-dir", "stopped"]
try:
    runpy.run_path(sys.argv[0], run_name="__main__")  # as %run does
except SystemExit as stop:
    print("Kernel:", stop.code, child.poll(), signal.getsignal(signal.SIGINT) is signal.default_int_handler)
child.communicate(b"\\n")
"""


@pytest.mark.slow
def test_a_notebook_trains_its_own_game_in_workers_and_survives_an_interrupt(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-"], input=NOTEBOOK, cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert "Kernel: 130 None True" in done.stdout, done.stderr
    assert state_of(tmp_path / "mine")["finished"]


def test_an_actor_that_cannot_read_a_message_fails_instead_of_waiting():
    ours, theirs = Pipe()
    mailbox = Mailbox(theirs)
    ours.send_bytes(b"not a pickle")
    with pytest.raises(GameError, match="could not read"):
        mailbox.next()
    ours.close()


@pytest.mark.slow
def test_a_frozen_actor_ends_the_run_which_saves(tmp_path, monkeypatch, refused):
    receive = Actors.receive

    def freezing(self, names, patient):
        if self.run.iteration == 2:
            psutil.Process(self._processes[names[0]].pid).suspend()
        return receive(self, names, patient)

    monkeypatch.setattr(Actors, "receive", freezing)
    flags = "--num-actors 1 --num-envs 8 --width 16 --total-iterations 50 --game-timeout 1"
    assert "actor 0 froze" in refused(train, tmp_path / "run", flags, script="impala", status=1)
    assert state_of(tmp_path / "run")["iteration"] >= 2


@pytest.mark.slow
def test_track_without_a_key_says_what_to_do_before_anything_is_made(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("WANDB")}
    environment |= {"HOME": str(tmp_path), "WANDB_BASE_URL": "http://127.0.0.1:9", "WANDB_ERROR_REPORTING": "false"}
    command = [
        sys.executable,
        *words(ROOT / "ppo_selfplay.py", "--track --total-iterations 1 --run-dir", tmp_path / "run"),
    ]
    done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 2 and "wandb login" in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "run").exists()


def test_a_runs_settings_are_repeated_on_this_machines_terms(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "has_bfloat16", lambda device: True)
    run = train(tmp_path / "run", "--width 64 --num-envs 256 --total-iterations 1 --num-threads 3")
    monkeypatch.setattr(machine, "has_bfloat16", lambda device: False)
    again = settled("ppo_selfplay", "--config", run / "args.yaml", "--run-dir", tmp_path / "again").args
    assert (state_of(run)["args"]["precision"], again.precision, again.num_threads) == ("bfloat16", "float32", 3)


def test_a_league_trains_where_things_are_hidden(tmp_path):
    flags = "--env-id openspiel/kuhn_poker --hidden-information --num-main-exploiters 1 --total-iterations 6"
    with contextlib.chdir(tmp_path):
        assert state_of(train(tmp_path / "run", flags, "--size-population 1", script="ppo_pbt"))["finished"]
