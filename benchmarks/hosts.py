"""`torchrun` on two hosts, with the link cut once and the run resumed: `python -m benchmarks.hosts`, as root on Linux.

The hosts are network namespaces, joined only to each other. Each sees its own folder at one path, and not the other's.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import tyro

from arena_utils import STATE_FILE, load_state
from benchmarks.common import ROOT, mean_and_error, scores

HOSTS = {f"arena-{os.getpid()}-{number}": f"10.77.0.{number + 1}" for number in range(2)}
FIRST, SECOND = HOSTS
LINK = "link0"


def ip(*words: str) -> None:
    subprocess.run(["ip", *words], check=True)


@contextmanager
def network() -> Iterator[None]:
    with ExitStack() as undo:
        for host in HOSTS:
            ip("netns", "add", host)
            undo.callback(ip, "netns", "delete", host)
        ip("link", "add", LINK, "netns", FIRST, "type", "veth", "peer", "name", LINK, "netns", SECOND)
        for host, address in HOSTS.items():
            ip("-n", host, "address", "add", f"{address}/24", "dev", LINK)
            for device in ("lo", LINK):
                ip("-n", host, "link", "set", device, "up")
        yield


@contextmanager
def job(disks: Path, script: str, flags: str) -> Iterator[list[subprocess.Popen]]:
    """The manual's command, on each host."""
    with ExitStack() as undo:
        processes = []
        for number, host in enumerate(HOSTS):
            (disks / host).mkdir(exist_ok=True)
            enter = ["ip", "netns", "exec", host, "sh", "-c", 'mount --bind "$0" "$1" && cd "$1" && shift && exec "$@"']
            torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", f"--node-rank={number}"]
            torchrun += [f"--master-addr={HOSTS[FIRST]}", str(ROOT / f"{script}.py"), *flags.split()]
            processes.append(undo.enter_context(subprocess.Popen([*enter, disks / host, disks, *torchrun])))
            undo.callback(processes[-1].terminate)
        yield processes


def main(script: str = "ppo_selfplay", flags: str = "--total-timesteps 2000000 --num-threads 1") -> None:
    with tempfile.TemporaryDirectory() as scratch, network():
        disks = Path(scratch)
        run = disks / FIRST / "run"
        with job(disks, script, f"--run-dir run --save-seconds 5 {flags}") as processes:
            while not ((run / STATE_FILE).exists() and load_state(run)[0]["timesteps"]):
                if any(process.poll() is not None for process in processes):
                    sys.exit("The job ended before its first save.")
                time.sleep(1)
            ip("-n", SECOND, "link", "set", LINK, "down")
            cut = time.monotonic()
            if not all(process.wait() for process in processes):
                sys.exit("A host reported success with its link cut.")
        waited, kept = time.monotonic() - cut, load_state(run)[0]["timesteps"]

        ip("-n", SECOND, "link", "set", LINK, "up")
        with job(disks, script, "--resume run") as processes:
            if any(process.wait() for process in processes):
                sys.exit("The resumed job failed.")
        state, written = load_state(run)[0], list((disks / SECOND).iterdir())
        print(f"Both hosts had stopped {waited:.0f} s after the cut, with {kept:,} timesteps saved.")
        print(f"Resumed to {state['timesteps']:,} timesteps. The second host wrote {len(written)} files.")
        print(f"The player scores {mean_and_error(scores(run, 100, 400).ravel())} against UCT-100.")


if __name__ == "__main__":
    tyro.cli(main)
