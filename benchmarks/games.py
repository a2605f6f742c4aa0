"""Default settings on games of every shape: `python -m benchmarks.games [NAME ...]`."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import tyro

from arena import load_policy
from arena.games.stepping.host import Host, game_seeds
from arena.play.decisions import exact_exploitability
from arena.play.loading import load_agents
from arena.play.matches import play
from arena.play.players import RandomPlayer, player_of
from benchmarks.common import mean_and_error, scores, train
from benchmarks.referee import score_of


def against_bots(run: Path) -> str:
    points = scores(run, "bot", 4000)
    return f"wins {(points == 1).mean():.1%} of points against the bot, and draws {(points == 0.5).mean():.1%}"


def losses_to_random(run: Path) -> str:
    lost = (scores(run, "random", 4000, opening=(0, 0)) == 0).mean(0)
    return f"loses {lost[0]:.2%} moving first and {lost[1]:.2%} moving second"


def exploitability(run: Path) -> str:
    agents = load_agents(run)
    return f"exploitability {exact_exploitability(agents[0].spec, agents):.4f}"


def returns(run: Path, trained: Callable[[str], bool], episodes: int) -> np.ndarray:
    """[episode, seat], with the run in the seats whose role is `trained` and random play in the rest."""
    agents = load_agents(run)
    spec = agents[0].spec
    seated = np.tile([int(trained(role)) for role in spec.roles], (episodes, 1))
    with Host(spec, 50, 0) as host:
        return play(host, [RandomPlayer(), player_of(agents)], seated, game_seeds(episodes, 0)).returns


def mean_return(run: Path) -> str:
    return f"mean return {mean_and_error(returns(run, lambda _: True, 200).mean(1), 1)}"


def against_search(run: Path) -> str:
    return f"scores {mean_and_error(scores(run, 100, 200))} against OpenSpiel's UCT-100"


def in_open_spiel(name: str) -> Callable[[Path], str]:
    return lambda run: f"scores {score_of(load_policy(run), name):.2f} against OpenSpiel's UCT-100"


def tag_roles(run: Path) -> str:
    chance = returns(run, lambda _: False, 600)
    hunters, prey = (returns(run, role.__eq__, 600) for role in ("adversary", "agent"))
    return (
        f"adversaries {mean_and_error(hunters[:, 0], 1)} (random: {mean_and_error(chance[:, 0], 1)}), "
        f"agent {mean_and_error(prey[:, 3], 1)} (random: {mean_and_error(chance[:, 3], 1)})"
    )


GAMES: dict[str, tuple[str, Callable[[Path], str]]] = {
    "tennis": ("--env-id tennis_2t1p --max-seconds 180", against_bots),
    "doubles": ("--env-id tennis_2t2p --max-seconds 300", against_bots),
    "tictactoe": ("--env-id classic/tictactoe --max-seconds 120", losses_to_random),
    "hex": ("--env-id openspiel/hex --env-kwargs '{board_size: 5}' --max-seconds 60", against_search),
    "othello": ("--env-id othello --max-seconds 180", in_open_spiel("othello")),
    "mancala": ("--env-id openspiel/mancala --max-seconds 180", in_open_spiel("mancala")),
    "kuhn": ("--env-id openspiel/kuhn_poker --max-seconds 60", exploitability),
    "leduc": ("--env-id openspiel/leduc_poker --max-seconds 180", exploitability),
    "cartpole": ("--env-id CartPole-v1 --max-seconds 60", mean_return),
    "spread": ("--env-id mpe/simple_spread --max-seconds 300", mean_return),
    "tag": ("--env-id mpe/simple_tag --max-seconds 300", tag_roles),
}


def main(names: tuple[str, ...] = tuple(GAMES), /, out: Path = Path("runs/bench-games"), flags: str = "") -> None:
    torch.set_num_threads(1)
    for name in names:
        command, judge = GAMES[name]
        state = train(out / name, f"{command} {flags}")
        print(f"{command} {flags}: {judge(out / name)} ({state['timesteps']:,} timesteps)", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
