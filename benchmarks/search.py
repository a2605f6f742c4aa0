"""The figures for the search scripts.

python alphazero.py --env-id upset_downset --max-seconds 600 --run-dir RUN && python -m benchmarks.search upset RUN
python -m benchmarks.search variants WEAK MEDIUM STRONG
"""

import itertools
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tyro

from arena.common.processes import usable_cores
from arena.games import built_in_module
from arena.games.stepping.compiled import CompiledGames
from arena.games.stepping.host import Host, game_seeds
from arena.judge.tables import aligned, read_csv, write_csv
from arena.nn.agent import Agent
from arena.play.loading import load_agents
from arena.play.players import NetworkPlayer, RandomPlayer, find
from arena.search.puct import Search, SearchPlayer
from benchmarks.common import train

VARIANTS = ("exit", "exit-omfs", "brexit-oms", "brexit")
UPSET = built_in_module("upset_downset")


def improvement(ours: np.ndarray, theirs: np.ndarray, resamples: int = 2000) -> tuple[float, float, float]:
    """The chance that one of our runs beats one of theirs on the same task, from [task, seed], a tie counting half.

    The bounds come from resampling seeds within each task (Agarwal et al., 2021).
    """

    def chance(a: np.ndarray, b: np.ndarray) -> float:
        return float(((a[:, :, None] > b[:, None]) + 0.5 * (a[:, :, None] == b[:, None])).mean())

    rng = np.random.default_rng(0)

    def resampled(runs: np.ndarray) -> np.ndarray:
        return np.take_along_axis(runs, rng.integers(runs.shape[1], size=runs.shape), 1)

    low, high = np.percentile([chance(resampled(ours), resampled(theirs)) for _ in range(resamples)], [2.5, 97.5])
    return chance(ours, theirs), float(low), float(high)


def fresh_games(agent: Agent, count: int) -> CompiledGames:
    games = Host(agent.spec, count).open(count)
    assert isinstance(games, CompiledGames)
    games.reset(game_seeds(count, 2026))
    games.restarts = False
    return games


def outcome_classes(agent: Agent, count: int, simulations: int) -> tuple[np.ndarray, np.ndarray]:
    """[game, starter]: whether the starter wins when search plays both sides, and whether it does with perfect play."""
    player = SearchPlayer(agent, Search(agent.spec, simulations))
    states = fresh_games(agent, count).states
    truth = np.array([UPSET.solve(state)[:, state["left"]] for state in states])
    states = states.repeat(2)
    for index, state in enumerate(states):
        UPSET.set_up(state, index % 2)
    while len(live := np.flatnonzero(~states["over"])):
        for game, move in zip(live, player.search.run(states[live], player.evaluate).visits.argmax(1), strict=True):
            UPSET.play(states[game], move)
    return states["winner"].reshape(count, 2) == np.arange(2), truth


def winning_moves(agent: Agent, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Along random games, in won positions that also have a losing move: whether the network wins, and the ply."""
    games, hits, plies = fresh_games(agent, count), [], []
    tables, live = [UPSET.solve(state) for state in games.states], np.ones(count, bool)
    chance = RandomPlayer()
    while live.any():
        where = find(games.acting & live[:, None])
        for game, seat, (choice,) in zip(*where, NetworkPlayer(agent).act(games, where), strict=True):
            state, legal = games.states[game], games.mask[game, seat]
            wins = ~tables[game][1 - seat, state["left"] & ~state["cones"][seat, : len(legal)]]
            if wins[legal].any() and not wins[legal].all():
                hits.append(wins[choice])
                plies.append(games.lengths[game])
        games.actions[where] = chance.act(games, where)
        games.step(live)
        live &= ~games.done
    return np.array(hits), np.array(plies)


def upset(run: Path, /, games: int = 1000, simulations: int = 150) -> None:
    """An upset-downset run against the exact solver."""
    untrained = run / "pool/policy_0/member_0/iteration_000000.pt"
    for name, (agent,) in {"trained": load_agents(run), "untrained": load_agents(untrained)}.items():
        found, truth = outcome_classes(agent, games, simulations)
        hits, plies = winning_moves(agent, games)
        print(
            f"{name}: the right class in {(found == truth).all(1).mean():.1%}; without search, a winning move in "
            f"{hits.mean():.1%} of {len(hits)} positions ({hits[plies == 0].mean():.1%} of the starting ones)"
        )
    print(f"always the commonest class: {np.bincount(truth @ [1, 2]).max() / games:.1%}")


def variants(
    opponents: tuple[str, ...],
    /,
    out: Path = Path("runs/variants"),
    seeds: int = 5,
    games: int = 100,
    generations: int = 40,
) -> None:
    """Each variant against each opponent. A run that never reaches the target ranks behind every run that does."""
    cases = list(itertools.product(range(len(opponents)), VARIANTS, range(1, seeds + 1)))

    def games_needed(case: tuple[int, str, int]) -> float:
        run = out / f"opponent_{case[0]}" / f"{case[1]}-seed_{case[2]}"
        flags = f"--opponents {shlex.quote(opponents[case[0]])} --variant {case[1]} --seed {case[2]} --num-threads 1"
        sizes = f"--games-per-generation {games} --total-iterations {generations} --no-anneal-lr --target-winrate 0.5"
        train(run, f"{flags} {sizes}", "brexit")
        last = read_csv(run / "winrates.csv")[-1]
        return float(last["games"]) if float(last["winrate"]) >= 0.5 else np.inf

    with ThreadPoolExecutor(usable_cores()) as threads:
        needed = np.reshape(list(threads.map(games_needed, cases)), (len(opponents), len(VARIANTS), seeds))
    rows = [
        {"opponent": opponents[i], "variant": VARIANTS[v], "seed": seed + 1, "games": x if np.isfinite(x) else None}
        for (i, v, seed), x in np.ndenumerate(needed)
    ]
    write_csv(out / "games_to_target.csv", rows)
    cells = [
        [f"{np.median(x):.0f} ({x.min():.0f} to {x.max():.0f})" for x in needed[:, v]] for v in range(len(VARIANTS))
    ]
    print(
        aligned(
            ["Median games (range)", *(Path(name).stem for name in opponents)],
            [[v, *c] for v, c in zip(VARIANTS, cells, strict=True)],
        )
    )
    pairs: list[dict[str, Any]] = [
        {"variant": VARIANTS[b], "over": VARIANTS[a]}
        | dict(zip(("probability", "low", "high"), improvement(-needed[:, b], -needed[:, a]), strict=True))
        for a, b in itertools.combinations(range(len(VARIANTS)), 2)
    ]
    write_csv(out / "improvement.csv", pairs)
    for pair in pairs:
        print("{variant} over {over}: {probability:.2f} ({low:.2f} to {high:.2f})".format(**pair))


if __name__ == "__main__":
    torch.set_num_threads(1)
    tyro.extras.subcommand_cli_from_dict({"upset": upset, "variants": variants})
