"""Exact exploitability of a run's Nash mixture, uniform mixture and newest snapshot, by us and by OpenSpiel.

python -m benchmarks.mixtures RUN
"""

from pathlib import Path
from typing import Any

import numpy as np
import pyspiel
import tyro
from open_spiel.python.algorithms.exploitability import exploitability
from open_spiel.python.algorithms.policy_aggregator import PolicyAggregator
from open_spiel.python.policy import TabularPolicy

from arena import load_policy
from arena.play.decisions import walk_decisions
from arena.play.loading import load_agents, nash_mixture, spec_of
from arena.play.mixtures import Trained
from arena.play.players import player_of
from arena_utils import POOL_FOLDER, listed_snapshots, load_state


def as_a_table(path: Path, blank: Any) -> Any:
    policy, table = load_policy(path), blank.__copy__()
    for row, state in zip(table.action_probability_array, table.states, strict=True):
        seen = np.array(state.information_state_tensor(), np.float32)
        row[:] = probs = policy.probs(seen, state.current_player(), state.legal_actions_mask())
        if not policy.samples:
            row[:] = np.arange(len(row)) == probs.argmax()
    return table


def main(run: Path, /) -> None:
    spec = spec_of(run)
    game, decisions = pyspiel.load_game(spec.env_id.removeprefix("openspiel/")), walk_decisions(spec)
    assert decisions
    paths = [run / POOL_FOLDER / one.path for one in listed_snapshots(load_state(run)[0]["parts"]["pool"])]
    blank = TabularPolicy(game)
    tables = {path: as_a_table(path, blank) for path in paths}
    mixtures = {"Nash": nash_mixture(run), "uniform": dict.fromkeys(paths, 1 / len(paths)), "newest": {paths[-1]: 1.0}}
    for name, mixture in mixtures.items():
        weights, policies = list(mixture.values()), [tables[path] for path in mixture]
        ours = decisions.exploitability(Trained(list(map(load_agents, mixture)), weights).player(player_of))
        theirs = exploitability(game, PolicyAggregator(game).aggregate([0, 1], [policies] * 2, [weights] * 2))
        print(f"{name}, of {len(mixture)} snapshots: {ours:.4f}; OpenSpiel's aggregate has {theirs:.4f}")


if __name__ == "__main__":
    tyro.cli(main)
