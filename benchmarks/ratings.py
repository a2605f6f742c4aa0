"""Do the main job's ratings agree with direct games? `python -m benchmarks.ratings [SEED ...]`.

At every rated point, each pair of members then plays 1,000 games. It counts how often the Elo of that match lies within
the interval of the difference in their ratings.
"""

import itertools
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import tyro

import ppo_selfplay
from arena.common.ratings import ELO, log_odds, smoothed
from arena.games import Host, describe
from arena.play.records import meet
from arena.train.evaluator import Evaluator

GAMES = 1000


def rated_pairs(run: Path, flags: list[str]) -> list[dict[str, Any]]:
    """Train, and keep the weights of each pair of members at each point, with what the run said of them."""
    pairs, show = [], Evaluator._show_ratings

    def keep(evaluator: Evaluator, steps: list[int], players: Any) -> None:
        show(evaluator, steps, players)
        for names in itertools.combinations(players, 2):
            if lead := evaluator.ladder.shown(*names):
                ratings = list(map(evaluator.ladder.shown, names))
                pairs.append({"players": [players[name] for name in names], "lead": lead, "ratings": ratings})

    with mock.patch.object(Evaluator, "_show_ratings", keep):
        ppo_selfplay.main(["--size-population", "3", "--run-dir", str(run), *flags])
    return pairs


def main(seeds: tuple[int, ...] = (1, 2, 3), /, out: Path = Path("runs/bench-ratings")) -> None:
    for seed in seeds:
        pairs, misses = rated_pairs(out / str(seed), ["--seed", str(seed), "--num-processes", "3"]), []
        with Host(describe("connect_four"), GAMES, 0) as host:
            for number, pair in enumerate(pairs):
                (record,), _ = meet(host, [make() for make in pair["players"]], [(0, 1)], GAMES // 2, 10**6 + number)
                misses.append(abs(ELO * log_odds(smoothed(record.score, record.games)) - pair["lead"].value))
        own = np.array([pair["lead"].margin for pair in pairs])
        apart = np.array([np.hypot(*(rating.margin for rating in pair["ratings"])) for pair in pairs])
        print(
            f"Seed {seed}: of {len(pairs)} pairs, {np.sum(misses <= own)} lie within the lead's interval (± "
            f"{np.median(own):.0f}), and {np.sum(misses <= apart)} within the two ratings' (± {np.median(apart):.0f}). "
            f"The median miss is {np.median(misses):.0f} Elo, and the largest {max(misses):.0f}."
        )


if __name__ == "__main__":
    tyro.cli(main)
