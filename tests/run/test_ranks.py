"""Two gloo ranks, started with torchrun's variables. The store is ours, so that everything binds to loopback."""

import os
import re
import runpy
import shutil
import socket
import subprocess
import sys
import time

import pytest
import torch.distributed as dist
from conftest import ROOT, TINY, state_of, words

from arena.errors import UserError
from arena.run.ranks import interface_towards

PATH = os.pathsep.join([str(ROOT), os.environ["PYTHONPATH"]])
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the loopback interface is named as on Linux")


@pytest.fixture
def two_ranks(tmp_path):
    """Each rank works in a folder of its own, as if on separate machines."""
    started, stores = [], []

    def start(*flags):
        listener = socket.create_server(("127.0.0.1", 0))
        port = listener.getsockname()[1]
        stores.append(
            dist.TCPStore("127.0.0.1", port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach())
        )
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}
        shared |= {"TORCHELASTIC_USE_AGENT_STORE": "True", "TORCHELASTIC_RESTART_COUNT": "0", "PYTHONPATH": PATH}
        for rank in "01":
            (tmp_path / rank).mkdir(exist_ok=True)
            command = [sys.executable, ROOT / "tests/rank_check.py", *words(*flags)]
            output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            started.append(
                subprocess.Popen(command, cwd=tmp_path / rank, env=os.environ | shared | {"RANK": rank}, **output)
            )
        return started[-2:]

    yield start
    for process in started:
        process.kill()


def outputs_of(processes):
    outputs = [process.communicate(timeout=120)[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    return outputs


def test_a_loopback_address_is_reached_by_the_loopback_interface():
    assert interface_towards("127.0.1.1") == "lo"  # where Debian puts a host's own name


def test_a_master_whose_name_does_not_resolve_is_named(monkeypatch):
    def no_such_name(*_, **__):
        raise socket.gaierror("Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", no_such_name)
    with pytest.raises(UserError, match="cannot reach mistyped .*--master-addr"):
        interface_towards("mistyped")


def test_the_averaged_gradient_is_the_joined_batchs_however_it_is_split(two_ranks):
    assert all("equal True" in output for output in outputs_of(two_ranks("gradients")))


@pytest.mark.parametrize("script", ["ppo_selfplay", "ppo_pbt"])
@pytest.mark.slow
def test_ranks_agree_only_the_first_writes_and_the_number_may_change(tmp_path, two_ranks, script):
    flags = "--size-population 3 --curriculum pfsp --total-iterations 5 --run-dir", tmp_path / "0/run"
    copy = shutil.copy(ROOT / f"{script}.py", tmp_path / "my_algo.py")  # which must do all that the original does
    main = runpy.run_path(str(copy))["main"]
    main([*TINY, *words(*flags), *["--fitness-games", "20"] * (script == "ppo_pbt")])
    outputs = outputs_of(two_ranks(copy, "--resume run --total-iterations 24"))
    first, second = (re.search("weights .*", output)[0] for output in outputs)
    assert first == second and first.endswith("[8, 8, 8]") and not list((tmp_path / "1").iterdir())
    main(words("--resume", tmp_path / "0/run", "--total-iterations 26"))
    assert state_of(tmp_path / "0/run")["timesteps"] == 26 * 256


@pytest.mark.parametrize(
    ("script", "flags"),
    [("ppo_selfplay", "--memory --central-critic"), ("impala", "--agent opre --num-actors 1")],
)
@pytest.mark.slow
def test_ranks_agree_on_agents_that_remember(tmp_path, two_ranks, script, flags):
    outputs = outputs_of(two_ranks(ROOT / f"{script}.py", *TINY, flags, "--size-population 2 --total-iterations 6"))
    first, second = (re.search("weights .*", output)[0] for output in outputs)
    assert first == second and not list((tmp_path / "1").iterdir())


@pytest.mark.slow
def test_a_dead_rank_ends_the_job_with_a_message(tmp_path, two_ranks):
    first, second = two_ranks(ROOT / "ppo_selfplay.py", *TINY, "--run-dir run --max-seconds 100")
    while not list(tmp_path.glob("0/run/pool/*/*/iteration_00001*.pt")):
        assert first.poll() is None, first.stdout.read()
        time.sleep(0.05)
    second.kill()
    output = first.communicate(timeout=60)[0]
    assert first.returncode == 1 and "Another rank died" in output and "Traceback" not in output
