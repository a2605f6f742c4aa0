"""What a memory, a central critic and the actor-learner achieve. Runs that are already in `--out` are used again.

python -m benchmarks.memory cue
python -m benchmarks.memory cart_pole
python -m benchmarks.memory scissors --learners vtrace opre
"""

import shlex
from pathlib import Path

import numpy as np
import torch
import tyro

from arena.games import Host
from arena.play import duels, load_player
from arena.play.loading import load_agents
from arena.play.players import player_that
from arena.play.records import self_play
from benchmarks.common import ROOT, mean_and_error, scores, train

OUT, SEEDS = Path("runs/bench-memory"), (1, 2, 3)
LEARNERS = {
    "plain": ("ppo_selfplay", "--no-memory --no-central-critic"),
    "memory": ("ppo_selfplay", "--memory"),
    "critic": ("ppo_selfplay", "--central-critic"),
    "vtrace": ("impala", "--agent vtrace"),
    "opre": ("impala", "--agent opre"),
}
CUE, PAIRS = f"{ROOT}/examples/cue.py:Cue", f"{ROOT}/examples/matching_pairs.py:MatchingPairs"


def trained(out: Path, name: str, env_id: str, learner: str, seed: int, flags: str) -> tuple[Path, float]:
    """The run, and its steps a second."""
    (script, own), run = LEARNERS[learner], out / f"{name}_{learner}_{seed}"
    state = train(run, f"--env-id {shlex.quote(env_id)} --seed {seed} {own} {flags}", script)
    return run, state["timesteps"] / state["seconds"]


def own_return(run: Path, episodes: int = 500) -> float:
    """Per seat, with the run's policy in every seat, taking its argmax."""
    agents = load_agents(run)
    with Host(agents[0].spec, 100, 0) as host:
        return float(self_play(host, [player_that(agents, False)], episodes, 0, np.inf)[0].mean())


def report(name: str, learner: str, results: list[tuple[float, float]]) -> None:
    figures, speeds = np.array(results).T
    each = ", ".join(f"{figure:.3g}" for figure in figures)
    print(f"{name}, {learner}: {mean_and_error(figures)} ({each}), at {speeds.mean():,.0f} steps a second")


def in_self_play(
    name: str, env_id: str, learners: tuple[str, ...], flags: str, seeds: tuple[int, ...], out: Path
) -> None:
    for learner in learners:
        runs = [trained(out, name, env_id, learner, seed, flags) for seed in seeds]
        report(name, learner, [(own_return(run), speed) for run, speed in runs])


def cue(learners: tuple[str, ...] = ("memory", "plain"), seeds: tuple[int, ...] = SEEDS, out: Path = OUT) -> None:
    """The share of cues that are repeated rightly after 60 s. Chance is 0.25."""
    in_self_play("cue", CUE, learners, "--max-seconds 60", seeds, out)


def cart_pole(learners: tuple[str, ...] = ("vtrace", "opre"), seeds: tuple[int, ...] = SEEDS, out: Path = OUT) -> None:
    """The return after 90 s. The most is 500."""
    in_self_play("cart_pole", "CartPole-v1", learners, "--max-seconds 90", seeds, out)


def critic(seconds: int = 60, seeds: tuple[int, ...] = SEEDS, out: Path = OUT) -> None:
    """The return in two cooperative games, with and without the central critic, at equal time."""
    for name in ("simple_spread", "simple_speaker_listener"):
        in_self_play(name, f"mpe/{name}", ("plain", "critic"), f"--max-seconds {seconds}", seeds, out)


def pairs(learners: tuple[str, ...] = ("memory", "plain"), seeds: tuple[int, ...] = SEEDS, out: Path = OUT) -> None:
    """The score in matching pairs against random play, after 180 s."""
    for learner in learners:
        runs = [trained(out, "pairs", PAIRS, learner, seed, "--max-seconds 180") for seed in seeds]
        report("pairs", learner, [(scores(run, "random", 1000).mean(), speed) for run, speed in runs])


def against_scripts(run: Path, games: int = 2000) -> dict[str, float]:
    """The mean return against each scripted player of running_with_scissors, sampling its moves."""
    agents, returns = load_agents(run), {}
    with Host(spec := agents[0].spec, games) as host:
        for kind in ("rock", "paper", "scissors"):
            players = [player_that(agents, True), load_player(f"bot:{kind}", spec)]
            _, played = duels(host, players, [(0, 1)], range(games // 2), 0)
            returns[kind] = float(played.returns[played.seated == 0].mean())
    return returns


def scissors(
    learners: tuple[str, ...] = ("vtrace", "opre", "memory"),
    seconds: int = 600,
    seeds: tuple[int, ...] = SEEDS,
    out: Path = OUT,
) -> None:
    """The return against each scripted player, none of which is met in training."""
    for learner in learners:
        flags = f"--max-seconds {seconds}"
        runs = [trained(out, "scissors", "running_with_scissors", learner, seed, flags) for seed in seeds]
        results = [(against_scripts(run), speed) for run, speed in runs]
        for kind in results[0][0]:
            report(f"against {kind}", learner, [(returns[kind], speed) for returns, speed in results])


def speed(seconds: int = 30, seeds: tuple[int, ...] = SEEDS, out: Path = OUT) -> None:
    """Steps a second from launch to the end, on a Python game and a compiled one. The learners take turns."""
    games = {
        "pairs": (PAIRS, ("plain", "memory", "vtrace", "opre")),
        "connect_four": ("connect_four", ("plain", "memory")),
    }
    for name, (env_id, learners) in games.items():
        speeds = [
            [
                trained(out, f"speed_{name}", env_id, learner, seed, f"--max-seconds {seconds}")[1]
                for learner in learners
            ]
            for seed in seeds
        ]
        for learner, median in zip(learners, np.median(speeds, 0), strict=True):
            print(f"{name}, {learner}: {median:,.0f} steps a second")


if __name__ == "__main__":
    torch.set_num_threads(1)
    tasks = cue, pairs, cart_pole, critic, scissors, speed
    tyro.extras.subcommand_cli_from_dict({task.__name__: task for task in tasks})
