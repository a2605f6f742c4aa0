import gc
import io
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from hypothesis import settings

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
TINY = ["--num-envs", "32", "--num-steps", "8", "--width", "32", "--num-threads", "1", "--iterations-per-reload", "2"]
JUDGED_GAMES, BRIEFLY = f"{ROOT}/tests/judged_games.py", "--total-iterations 2 --num-workers 0"
NO_BLIND_SPOTS = SimpleNamespace(draw=lambda: None)  # as a `run.sparring`

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")
os.environ["OMP_NUM_THREADS"] = "1"
PATHS = [str(ROOT / "tests/startup"), str(ROOT / "tests"), os.environ.get("PYTHONPATH")]  # for the processes of tests
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, PATHS))
os.environ["XDG_STATE_HOME"] = (STATE := tempfile.TemporaryDirectory()).name  # which remembers the games trained on
os.environ.setdefault("MPLCONFIGDIR", os.path.expanduser("~/.cache/matplotlib"))  # whose list of fonts is slow to make
os.environ["XDG_CACHE_HOME"] = STATE.name  # which keeps their traits
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every process would compile the project again
torch.set_num_threads(1)
needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_a_gpu)])


def toy(name):
    """The --env-id of one of the games in toy_games.py."""
    return f"{ROOT / 'tests' / 'toy_games.py'}:{name}"


def board_game(name):
    return f"{ROOT / 'tests' / 'board_games.py'}:{name}"


def written(name):
    return f"{ROOT / 'tests' / 'written_games.py'}:{name}"


def arena(*flags):
    """Run a command of `python -m arena` in this process."""
    from arena.__main__ import main

    main(words(*flags))


def weights(run):
    from arena.play.loading import load_agents

    return torch.cat([tensor.flatten() for tensor in load_agents(run)[0].state_dict().values()])


def untrained(folder, spec, **design):
    """The path of a snapshot with a new network."""
    from arena.nn import Agent, Design
    from arena_utils import save_file

    torch.manual_seed(0)
    agent = Agent(spec, Design(16, 1, **design))
    if design:  # so that what it remembers shows in its moves
        with torch.no_grad():
            agent.network.head.weight.normal_()
            agent.core.out.weight.normal_(0, 5)
            agent.value_scale.std.fill_(1)
    save_file(path := folder / "untrained.pt", "snapshot", agent.snapshot(timesteps=0))
    return path


def words(*parts):
    """Command-line words: strings are split, and anything else is one word."""
    return [word for part in parts for word in (part.split() if type(part) is str else [str(part)])]


class One(str):
    """A word that must not be split."""


def train(run, *flags, script="ppo_selfplay"):
    """Train in this process, with a small network and batch unless the flags say otherwise."""
    small = TINY if script.startswith("ppo") else []
    __import__(script).main([*small, "--run-dir", str(run), *words(*flags)])
    return run


def resume(run, *flags, script="ppo_selfplay"):
    __import__(script).main(["--resume", str(run), *words(*flags)])


def settled(script, *flags):
    """What a script makes of these flags, before it creates anything."""
    from arena.run.launching import configure

    module = __import__(script)
    with mock.patch.object(module, "launch") as launched:
        module.main()
    return configure(launched.call_args.args[0], words(*flags) if flags else None)


def launch(script, *flags, **options):
    command = [sys.executable, str(ROOT / f"{script}.py"), *words(*flags)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def state_of(run):
    return torch.load(Path(run) / "state.pt", map_location="cpu", weights_only=True)


def scalars(run):
    """Each tag's (step, value) pairs, as the event files hold them."""
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    found = {}
    for path in sorted(Path(run).glob("events.out.tfevents.*")):
        for event in LegacyEventFileLoader(str(path)).Load():
            for value in event.summary.value:
                found.setdefault(value.tag, []).append((event.step, value.simple_value))
    return found


@contextmanager
def serving(*flags, **options):
    """Run one of `python -m arena`'s servers on a free port of this machine, and give its address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "arena", *words(*flags, "--port", port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as server:
        try:
            while not _answers(port):
                assert server.poll() is None
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def _answers(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


@pytest.fixture
def page():
    """A tab of the Chromium on the PATH."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        tab = browser.new_context(viewport={"width": 1200, "height": 1000}).new_page()
        tab.set_default_timeout(60_000)
        yield tab


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk all that has been imported


@pytest.fixture
def no_figures(monkeypatch):
    """Rendering a run's heat map takes as long as a tiny run."""
    monkeypatch.setattr("arena.run.logger.Board.figure", lambda self, tag, figure, step: None)


@pytest.fixture
def checks_in_process(monkeypatch):
    """A tool's question about settings is put to the script here, which saves starting a process."""

    def ask(command, input, **_):
        with (
            mock.patch("sys.stdin", io.StringIO(input)),
            redirect_stdout(io.StringIO()) as answer,
            suppress(SystemExit),
        ):
            __import__(Path(command[1]).stem).main(command[2:])
        return subprocess.CompletedProcess(command, 0, answer.getvalue())

    monkeypatch.setattr(
        "arena.tools._scripts.subprocess", mock.Mock(wraps=subprocess, run=ask, DEVNULL=subprocess.DEVNULL)
    )


@pytest.fixture(autouse=True)
def exact_floats():
    """Training flushes denormal numbers to zero, which Hypothesis will not work under."""
    torch.set_flush_denormal(False)


@pytest.fixture(autouse=True)
def seeded_policies(monkeypatch):
    """A loaded policy samples from the system's entropy unless it is given a seed."""
    from arena.play.policy import Policy

    start = Policy.__init__
    monkeypatch.setattr(Policy, "__init__", lambda self, agents, seed=None: start(self, agents, seed or 0))


@pytest.fixture
def edit(tmp_path):
    """Changes a copy of the games' file, as between two commands."""
    from arena.run import setup

    file = shutil.copy(JUDGED_GAMES, tmp_path / "mine.py")

    def replace(old, new):
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))
        shutil.rmtree(tmp_path / "__pycache__", ignore_errors=True)
        setup._examined.clear()
        for name in [name for name in sys.modules if name.startswith("mine_")]:
            del sys.modules[name]

    return replace


@pytest.fixture
def refused(capsys):
    """Call something that must exit with status 2, and return its message."""

    def call(function, *arguments, status=2, **options):
        with pytest.raises(SystemExit) as exit_:
            function(*arguments, **options)
        assert exit_.value.code == status
        return capsys.readouterr().err

    return call


@pytest.fixture(scope="session")
def small_run(tmp_path_factory):
    """A short Connect Four run with two members. Copy it before changing it."""
    return train(tmp_path_factory.mktemp("small") / "run", "--size-population 2 --total-iterations 24")
