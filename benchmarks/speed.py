"""`make bench`: us and the alternatives in turn, on this machine. Keep it otherwise idle.

`python -m benchmarks.speed NAME ...` runs some rows only.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
import tyro
from numba import njit
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.flop_counter import FlopCounterMode

from arena import load_policy
from arena.common.processes import usable_cores
from arena.games import built_in_module
from arena.games.adapters.sources import make_adapter
from arena.games.examining.probe import describe
from arena.games.stepping.host import Host, game_seeds
from arena.play.loading import load_agents
from arena.play.players import player_of
from arena.search.uct import UctPlayer
from arena_utils import load_state
from benchmarks import referee
from benchmarks.common import ROOT, score_against_open_spiel, train
from benchmarks.games import returns


def peer(name: str, seconds: float) -> dict[str, float]:
    python = ROOT / f".venv/{name}/bin/python" if name in ("agilerl", "benchmarl") else sys.executable
    module = [f"benchmarks.peer_{name}"] if name in ("agilerl", "benchmarl", "gumbel") else ["benchmarks.peers", name]
    if name in ("leduc", "gin_rummy"):
        module = ["benchmarks.peer_nfsp", name]
    command = [python, "-m", *module, str(seconds)]
    return json.loads(subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def rate_of(work: Callable[[], float], seconds: float = 3) -> float:
    """Units of work per second, after one call to warm up."""
    work()
    began, done = time.perf_counter(), 0.0
    while time.perf_counter() - began < seconds:
        done += work()
    return done / (time.perf_counter() - began)


def training_speed(run: Path, flags: str, script: str = "ppo_selfplay") -> float:
    """Steps per second after the first iteration: with ratings and saves, but not the closing round robin."""
    train(run, flags, script)
    first, *_, last, _ = EventAccumulator(str(run)).Reload().Scalars("charts/SPS")
    return (last.step - first.step) / (last.wall_time - first.wall_time)


def raw_speed(env_id: str) -> float:
    """Random steps of the bare game on one core, with PettingZoo's checking wrappers off."""
    game, rng = make_adapter(env_id, {}), np.random.default_rng(0)
    every = range(describe(env_id).layout.choices)

    def episode() -> int:
        views, steps, draws = game.reset(int(rng.integers(2**31))).views, 0, iter(rng.random(100).tolist())
        while views:
            legal = {seat: every if mask is None else mask.nonzero()[0] for seat, (_, mask) in views.items()}
            views = game.step({seat: int(moves[int(next(draws) * len(moves))]) for seat, moves in legal.items()}).views
            steps += 1
        return steps

    return rate_of(episode)


def compare(work: str, ours: float, theirs: float, name: str) -> None:
    print(f"{work}: {ours:,.0f}/s against {name}'s {theirs:,.0f}/s: {ours / theirs:.1f}×", flush=True)


def in_turn(out: Path, name: str, flags: str, seconds: int) -> tuple[float, float]:
    """Our speed and the peer's, as medians of three alternating rounds, since a shared machine's pace drifts."""
    rounds = [
        (training_speed(out / f"{name}-{turn}", f"{flags} --max-seconds {seconds}"), peer(name, seconds)["speed"])
        for turn in range(3)
    ]
    ours, theirs = np.median(rounds, 0)
    return ours, theirs


def share_of_raw(env_id: str, ours: float) -> None:
    raw = raw_speed(env_id)
    print(f"  that is {ours / raw / usable_cores():.0%} of the game alone on all cores ({raw:,.0f}/s on each)")


def strength(out: Path) -> None:
    runs = [out / f"strength-{seed}" for seed in (1, 2, 3)]
    speed = float(
        np.median([training_speed(run, f"--max-seconds 180 --seed {seed}") for seed, run in enumerate(runs, 1)])
    )
    for budget, games in ((100, 1000), (1000, 400)):
        found = [score_against_open_spiel(player_of(load_agents(run)), budget, games) for run in runs]
        print(f"Connect Four after 180 s, against UCT-{budget}: median {np.median(found):.3f} of {np.round(found, 3)}")
    (agent,) = load_agents(runs[0])
    with FlopCounterMode(display=False) as counter:
        agent.outputs(torch.zeros(1, 84), torch.zeros(1, dtype=torch.int64))
    # Every move costs a forward pass to make, and to learn from it one forward and two backward.
    precision = getattr(torch, load_state(runs[0])[0]["args"]["precision"])
    used, square = 4 * counter.get_total_flops() * speed, torch.randn(1024, 1024, dtype=precision)
    peak = rate_of(lambda: 2 * 1024 * (square @ square).numel())
    print(f"  {speed:,.0f} moves/s; the network does {used / 1e9:.0f} GFLOP/s, {used / peak:.0%} of {peak / 1e9:.0f}")


def rivals(out: Path) -> None:
    for name, title in {"connect_four": "MaskablePPO", "agilerl": "AgileRL's DQN", "gumbel": "pgx and mctx"}.items():
        found = peer(name, 180)
        print(f"{title} after 180 s: {found['uct100']:.2f} against UCT-100, {found['uct1000']:.2f} against UCT-1000")


def gpu(out: Path) -> None:
    """A minute of Connect Four on each side. The peer needs a JAX that is built for CUDA: `pip install jax[cuda13]`."""
    if not torch.cuda.is_available():
        return print("There is no GPU, so ppo_gpu.py is not measured.")
    speed, policy = training_speed(out / "gpu", "--max-seconds 60", "ppo_gpu"), load_policy(out / "gpu")
    ours = referee.scores(lambda board, legal: policy.act(board, int(board.sum()) % 2, action_mask=legal))
    theirs = peer("gumbel", 60)
    title = f"pgx and mctx on the {'GPU' if theirs['on_gpu'] else 'CPU'}"
    for name, found in {"ppo_gpu.py": ours | {"speed": speed}, title: theirs}.items():
        scores = f"{found['uct100']:.3f} against UCT-100, {found['uct1000']:.3f} against UCT-1000"
        print(f"{name} after 60 s: {scores}, {found['speed']:,.0f} moves/s", flush=True)


def other_kinds(out: Path) -> None:
    """Poker, rummy and a team, for 180 s on each side."""

    def leduc(run: Path) -> float:
        policy = load_policy(run)
        return referee.leduc_exploitability(
            lambda state: policy.probs(
                np.float32(state.information_state_tensor()), state.current_player(), state.legal_actions_mask()
            )
        )

    def gin_rummy(run: Path) -> float:
        return referee.against_the_novice(load_policy(run).act)

    def team(run: Path) -> float:
        return float(returns(run, lambda _: True, 300).mean())

    for name, title, env_id, meaning, measure in (
        ("leduc", "OpenSpiel's NFSP", "openspiel/leduc_poker", "exploitability", leduc),
        (
            "gin_rummy",
            "RLCard's NFSP",
            "rlcard:make --env-kwargs '{env_id: gin-rummy}'",
            "lead over RLCard's novice",
            gin_rummy,
        ),
        ("benchmarl", "BenchMARL's MAPPO", "mpe/simple_spread", "return", team),
    ):
        speed, theirs = training_speed(out / name, f"--env-id {env_id} --max-seconds 180"), peer(name, 180)
        compare(f"Training on {env_id}", speed, theirs["speed"], title)
        print(f"  {meaning}: {measure(out / name):.3f} against {theirs['result']:.3f}", flush=True)


def cores(out: Path) -> None:
    """Against as many independent one-thread runs as there are cores, and beside a process that only spins."""
    count = usable_cores()

    def speeds(name: str, flags: str, runs: int = 1) -> float:
        with ThreadPoolExecutor(runs) as threads:
            folders = [out / f"{name}-{number}" for number in range(runs)]
            return sum(threads.map(training_speed, folders, [f"{flags} --max-seconds 60"] * runs))

    for members in (1, 3):
        flags = f"--size-population {members}"
        apart, ours = speeds(f"apart{members}", f"{flags} --num-threads 1", count), speeds(f"all{members}", flags)
        print(f"{flags}: {ours:,.0f}/s, {ours / apart:.0%} of {count} independent runs' {apart:,.0f}/s", flush=True)
    alone = speeds("alone", "--num-threads 1")
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            beside = speeds("beside", "")
        finally:
            busy.kill()
    print(f"Beside one busy process: {beside:,.0f}/s, {beside / alone:.0%} of one thread alone", flush=True)


def pettingzoo_game(out: Path) -> None:
    ours, theirs = in_turn(out, "connect_four", "--env-id classic/connect_four --update-epochs 1", 20)
    compare("Training on classic/connect_four", ours, theirs, "MaskablePPO")
    share_of_raw("classic/connect_four", ours)


def spread(out: Path) -> None:
    ours, theirs = in_turn(out, "spread", "--env-id mpe/simple_spread --no-central-critic", 20)
    compare("Training on mpe/simple_spread", ours, theirs, "Stable-Baselines3")
    share_of_raw("mpe/simple_spread", ours)


def cartpole(out: Path) -> None:
    same = "--network benchmarks/networks.py:TwoTanhNetworks --optimizer adam --learning-rate 3e-4"
    batch = "--num-envs 8 --num-steps 128 --num-minibatches 4 --update-epochs 4"
    ours, theirs = in_turn(out, "cartpole", f"--env-id CartPole-v1 {same} {batch}", 20)
    compare("Training on CartPole-v1", ours, theirs, "Stable-Baselines3")


@njit
def draw_columns(acting: np.ndarray, masks: np.ndarray, actions: np.ndarray, chances: np.ndarray) -> None:
    """A uniform legal move for each mover. It is compiled, as pgx's is."""
    for game in range(len(acting)):
        seat, legal, passed = int(acting[game, 1]), 0, 0
        for column in range(7):
            legal += masks[game, seat, column]
        chosen, actions[game, seat, 0] = int(chances[game] * legal), 0
        for column in range(7):
            passed += masks[game, seat, column]
            actions[game, seat, 0] += passed <= chosen


def moves(out: Path) -> None:
    games, rng = Host(describe("connect_four"), 4096).open(4096), np.random.default_rng(0)
    games.reset(game_seeds(games.size, 0))

    def step() -> int:
        draw_columns(games.acting, games.mask, games.actions, rng.random(games.size))
        games.step()
        return games.size

    compare("Random Connect Four moves, with observations", rate_of(step), peer("pgx_moves", 3)["speed"], "pgx")


def uct(out: Path) -> None:
    connect_four = built_in_module("connect_four")
    empty, player, spec = connect_four.make().blank, UctPlayer(10_000), describe("connect_four")
    connect_four.start(empty[0])
    ours = rate_of(lambda: 10_000 * len(player.choose(empty, spec)))
    compare("UCT simulations on one core", ours, peer("uct", 3)["speed"], "OpenSpiel")


def launch(out: Path) -> None:
    command, times = [sys.executable, str(ROOT / "ppo_selfplay.py")], []
    for _ in range(3):
        began = time.perf_counter()
        subprocess.run([*command, "--help"], check=True, stdout=subprocess.DEVNULL)
        helped = time.perf_counter()
        flags = ["--total-iterations", "1", "--run-dir", tempfile.mkdtemp(dir=out)]
        with subprocess.Popen([*command, *flags], stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout
            next(line for line in process.stdout if "steps/s" in line)
            times.append((helped - began, time.perf_counter() - helped))
            process.stdout.read()
    print("--help takes {:.1f} s, and launch to first update {:.1f} s".format(*np.median(times, 0)))


SPEEDS = launch, moves, uct, cartpole, spread, pettingzoo_game, cores
ROWS = {row.__name__: row for row in (*SPEEDS, strength, rivals, gpu, other_kinds)}


def main(names: tuple[str, ...] = tuple(ROWS), /, out: Path | None = None) -> None:
    """`out` keeps the runs, and a run that is already there is not trained again."""
    with tempfile.TemporaryDirectory() as scratch:
        (folder := out or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for name in names:
            ROWS[name](folder)


if __name__ == "__main__":
    tyro.cli(main)
