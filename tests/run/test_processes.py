"""A run that starts copies of its script: members side by side, or one member's games shared."""

import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import torch
from conftest import ROOT, TINY, launch, resume, scalars, settled, state_of, train, words

from arena.common import local_ranks
from arena.common.user_code import import_as
from arena.run.cores import processes_for

pytestmark = pytest.mark.usefixtures("no_figures")
ITERATION = "            train_one_iteration(args, run, seated, turn.learners)\n"


def members_of(run):
    return state_of(run)["parts"]["population"]["members"]


@pytest.mark.parametrize(
    ("members", "cores", "shares", "expected"),
    [(3, 1, True, 1), (3, 2, True, 3), (3, 16, True, 3), (1, 2, True, 2), (1, 16, True, 4), (30, 2, True, 2)]
    + [(5, 2, True, 2), (6, 2, False, 2), (6, 16, False, 6), (7, 2, False, 2), (1, 16, False, 1)],
)
def test_members_get_a_process_each_where_they_divide_evenly(members, cores, shares, expected):
    assert processes_for(members, cores, shares) == expected


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--size-population 3", (3, 1, False)),
        ("--size-population 1", (2, 1, True)),
        ("--size-population 3 --num-threads 2", (1, 2, False)),
        ("--size-population 3 --max-seconds 5", (1, 1, False)),
        ("--size-population 3 --total-iterations 20", (1, 1, False)),
        ("--env-id CartPole-v1 --num-envs 8", (1, 1, True)),  # too few to divide, so the other core rates
    ],
)
def test_a_long_run_from_the_command_line_takes_processes_unless_threads_are_chosen(monkeypatch, flags, expected):
    monkeypatch.setattr("arena.run.cores.usable_cores", lambda: 2)
    monkeypatch.setattr("arena.run.launching._lead", lambda script, setup: None)
    monkeypatch.setattr("sys.argv", ["ppo_selfplay.py", *flags.split()])
    setup = settled("ppo_selfplay")
    assert (setup.args.num_processes, setup.args.num_threads, setup.rates_aside) == expected
    # A program that imports the script may have changed it, and copies would not know.
    assert settled("ppo_selfplay", flags).args.num_processes == 1


@pytest.mark.parametrize(
    ("script", "flags", "message"),
    [
        ("ppo_pbt", "--size-population 2 --num-processes 3", "only 2 members"),
        ("ppo_selfplay", "--num-envs 2 --num-minibatches 1 --num-processes 3", "Raise --num-envs"),
        ("ppo_selfplay", "--num-envs 1000 --num-processes 256", "(--num-processes)"),
        ("alphazero", "--num-processes 2", "does not train in copies"),
    ],
)
def test_processes_that_could_not_work_are_refused(tmp_path, monkeypatch, refused, script, flags, message):
    monkeypatch.setattr("arena.run.room.usable_memory", lambda: 8 * 2**30)
    assert message in refused(train, tmp_path / "run", flags, script=script)


def test_all_copies_get_the_same_sum_of_an_array_larger_than_the_shared_memory(monkeypatch):
    monkeypatch.setattr(local_ranks, "SLOT_BYTES", 64)
    memory, pipes = bytearray(2 * 3 * 64), [multiprocessing.Pipe() for _ in range(2)]
    lines = [[ours for ours, _ in pipes], [pipes[0][1]], [pipes[1][1]]]
    arrays = [np.arange(1000, dtype=np.float32) * 10**rank for rank in range(3)]
    with ThreadPoolExecutor(3) as threads:
        list(
            threads.map(
                lambda rank: local_ranks.LocalRanks(rank, 3, lines[rank], memory).add_up(arrays[rank]), range(3)
            )
        )
    assert all(array.tolist() == [111 * number for number in range(1000)] for array in arrays)


@pytest.mark.slow
def test_members_train_side_by_side_and_one_seed_gives_one_result(tmp_path):
    flags = "--size-population 4 --num-processes 2 --curriculum pfsp --total-iterations 48"
    first, second = (train(tmp_path / name, flags) for name in "ab")
    assert [member["iterations"] for member in members_of(first)] == [12] * 4
    torch.testing.assert_close(
        *([member["agent"] for member in members_of(run)] for run in (first, second)), rtol=0, atol=0
    )
    states = [state_of(run)["parts"] for run in (first, second)]
    assert states[0]["pool"]["ratings"] == states[1]["pool"]["ratings"]
    assert sum(states[0]["opponents"].values()) == 48 // 2 * 3  # every reload's draws, whichever process met them

    curves = scalars(first)
    for index in range(4):
        newest = torch.load(sorted(first.glob(f"pool/*/member_{index}/*.pt"))[-1])
        torch.testing.assert_close(newest["weights"], members_of(first)[index]["agent"])
        assert newest["weights"]["value_scale.count"] > 0 and members_of(first)[index]["scores"].numel()
        assert curves[f"rating/policy_0/member_{index}"][-1][0] == 48 * 256
        assert curves[f"timesteps/policy_0/member_{index}"][-1][1] > 10 * 256

    resume(first, "--total-iterations 56 --num-processes 1")
    assert [member["iterations"] for member in members_of(first)] == [14] * 4


@pytest.mark.slow
def test_processes_that_share_a_member_keep_the_same_weights(tmp_path):
    report = "    print(sum(t.double().sum().item() for t in turn.learners[0].agent.state_dict().values()))\n"
    source = (ROOT / "ppo_selfplay.py").read_text().replace(ITERATION, ITERATION + report)
    (tmp_path / "my_algo.py").write_text(source)
    process = launch(tmp_path / "my_algo", *TINY, "--num-processes 2 --total-iterations 6 --run-dir", tmp_path / "run")
    output = process.communicate(timeout=120)[0]
    saved = sum(tensor.double().sum().item() for tensor in members_of(tmp_path / "run")[0]["agent"].values())
    assert process.returncode == 0 and output.count(str(saved)) == 2, output
    # Each decision is counted once. Those still open, at most one for each seat, are not.
    assert 6 * 256 - 64 <= members_of(tmp_path / "run")[0]["agent"]["value_scale.count"] <= 6 * 256


def test_a_copys_own_failure_is_said_once_by_the_first_process(tmp_path, refused):
    source = (ROOT / "ppo_selfplay.py").read_text().replace(ITERATION, f"{ITERATION}        1 / (1 - ranks.rank())\n")
    (tmp_path / "divides.py").write_text(source)
    flags = words(*TINY, "--size-population 2 --num-processes 2 --total-iterations 6 --run-dir", tmp_path / "run")
    message = refused(import_as("divides", tmp_path / "divides.py").main, flags, status=1)
    assert "Training process 1 failed" in message and message.count("ZeroDivisionError") == 1
    assert not multiprocessing.active_children()


@pytest.mark.parametrize(
    ("ending", "status", "message"), [("kill", 1, "killed by SIGKILL"), ("signal", 143, "Stopped")]
)
@pytest.mark.slow
def test_a_run_saves_and_leaves_no_process_when_one_of_its_own_ends(tmp_path, ending, status, message):
    flags = "--size-population 2 --num-processes 2 --max-seconds 200 --run-dir", tmp_path / "run"
    process = launch("ppo_selfplay", *TINY, *flags)
    while not list(tmp_path.glob("run/pool/*/*/iteration_00001*.pt")):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.05)
    children = psutil.Process(process.pid).children()
    copy = min((child for child in children if "spawn_main" in child.cmdline()[-2]), key=lambda child: child.pid)
    copy.kill() if ending == "kill" else copy.terminate()
    output = process.communicate(timeout=60)[0]
    assert process.returncode == status and message in output and "Traceback" not in output
    counted = sum(member["iterations"] for member in members_of(tmp_path / "run"))
    assert counted == state_of(tmp_path / "run")["iteration"] >= 10
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, timeout=10)[1])
