"""What a user's own game gets. Runs that are already in `--out` are used again.

python -m benchmarks.own_games strength --script alphazero
python -m benchmarks.own_games dice
python -m benchmarks.own_games levels
"""

import itertools
import shlex
import time
from pathlib import Path

import numpy as np
import torch
import tyro

from arena import load_policy
from arena.common.user_code import load_object
from arena.games import Host, describe
from arena.play import duels, load_player
from arena.play.levels import LEVELS, Level, level_of, player_at
from arena.play.loading import load_agents
from benchmarks.common import ROOT, mean_and_error, train

EXAMPLES = ROOT / "examples"
GAMES = {
    "sowing": f"{EXAMPLES}/sowing.py:Sowing",
    "othello": f"{EXAMPLES}/small_othello.py:Othello",
    "dice": f"{EXAMPLES}/dice_race.py:DiceRace",
    "connect_four": "connect_four",
}
COMPILED_DICE = f"{ROOT}/tests/race_rules.py"
OUT = Path("runs/bench-own-games")
OPENING = (2, 4)  # random moves, or an argmax player would meet a referee along a few lines only
SEARCHING = Level(200, 0)


def trained(out: Path, script: str, name: str, seed: int) -> Path:
    flags = f"--env-id {shlex.quote(GAMES[name])} --max-seconds 180 --seed {seed}"
    train(run := out / f"{script}_{name}_{seed}", flags, script)
    return run


def score(run: Path, ours: Level, rival: Level | str, games: int, opening: tuple[int, int] = OPENING) -> np.ndarray:
    """In each round of two games."""
    agents = load_agents(run)
    spec = agents[0].spec
    theirs = load_player(rival, spec) if isinstance(rival, str) else player_at(rival, agents, spec, 1)
    with Host(spec, 200, 0) as host:
        players = [player_at(ours, agents, spec, 0), theirs]
        return duels(host, players, [(0, 1)], range(games // 2), 0, opening=opening)[0].mean((1, 2))


def slowest_move(run: Path, name: str) -> float:
    """In seconds, over a game against itself through `load_policy`, after the move that loads the compiled search."""
    policy, game, seconds = load_policy(run, SEARCHING.simulations), load_object(GAMES[name])(), []
    game.reset(seed=0)
    while not game.last()[2]:
        began = time.perf_counter()
        game.step(policy.act(game.last()[0], game.agent_selection, game=game))
        seconds.append(time.perf_counter() - began)
    return max(seconds[1:])


def strength(
    script: str = "ppo_selfplay",
    names: tuple[str, ...] = ("sowing", "othello"),
    seeds: tuple[int, ...] = (1, 2, 3),
    out: Path = OUT,
) -> None:
    """After 180 s: the bare network against two plies of alpha-beta, and 200 simulations against four."""
    two, four = (f"{EXAMPLES}/referees.py:{plies}_plies" for plies in ("two", "four"))
    for name, seed in itertools.product(names, seeds):
        run = trained(out, script, name, seed)
        bare, from_start = (score(run, Level(0, 0), two, 1000, opening).mean() for opening in (OPENING, (0, 0)))
        searching = mean_and_error(score(run, SEARCHING, four, 100))
        print(
            f"{script}, {name}, seed {seed}: bare {bare:.2f} ({from_start:.2f} without openings); "
            f"searching {searching}, at most {slowest_move(run, name):.2f} s a move"
        )


def dice(games: int = 2000, simulations: int = 200, env_id: str = COMPILED_DICE, out: Path = OUT) -> None:
    """Three seats: a network with search against the same network without. 0.5 would be no gain.

    Luck takes so many games to average out that they are played on the same rules, compiled.
    """
    agents, spec = load_agents(trained(out, "ppo_selfplay", "dice", 1)), describe(env_id)
    with Host(spec, games, 0) as host:
        players = [player_at(level, agents, spec, 0) for level in (Level(simulations, 0), Level(0, 0))]
        print(mean_and_error(duels(host, players, [(0, 1)], range(games // 2), 0)[0].mean((1, 2)), 3))


def levels(names: tuple[str, ...] = ("connect_four", "sowing", "othello"), out: Path = OUT) -> None:
    """Each level against the one below, from the game's own start."""
    for name in names:
        run = trained(out, "ppo_selfplay", name, 1)
        easy, medium, hard = (level_of(level, load_agents(run)[0].spec) for level in LEVELS)
        steps = {"easy": (easy, "random", 1000), "medium": (medium, easy, 1000), "hard": (hard, medium, 60)}
        found = [f"{level} {mean_and_error(score(run, *step, (0, 0)))}" for level, step in steps.items()]  # type: ignore[arg-type]
        print(f"{name}: {'; '.join(found)}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    tyro.extras.subcommand_cli_from_dict({"strength": strength, "dice": dice, "levels": levels})
