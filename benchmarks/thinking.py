"""What search does to a player: `python -m benchmarks.thinking exploitability RUN`, or `clock RUN`."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tyro

from arena import load_policy
from arena.games.adapters.sources import make_adapter


def exploitability(run: Path, /, simulations: int = 200, seeds: int = 4) -> None:
    """OpenSpiel's exact figure, bare and with search. Search's worlds vary, so its policy is a mean over seeds."""
    import pyspiel

    bare, searching = load_policy(run), load_policy(run, simulations, seed=0)
    game = pyspiel.load_game(bare.spec.env_id.removeprefix("openspiel/"))
    states = [game.new_initial_state()]
    decisions: dict[str, Any] = {}
    for state in states:
        states += map(state.child, state.legal_actions())
        if state.current_player() >= 0:
            decisions.setdefault(state.information_state_string(), state)
    for name, policy in {"bare": bare, f"{simulations} simulations": searching}.items():
        table = {}
        for key, state in decisions.items():
            seen = (
                np.array(state.information_state_tensor()),
                state.current_player(),
                np.array(state.legal_actions_mask()),
            )
            probs = np.mean([policy.probs(*seen, game=state) for _ in range(seeds)], 0)
            table[key] = [(move, probs[move]) for move in state.legal_actions()]
        print(f"{name}: {pyspiel.exploitability(game, table):.4f}")


def clock(run: Path, /, seconds: float = 0.1, moves: int = 60) -> None:
    """How long moves take when it plays itself. One that is forced or proven is made at once, and is left out."""
    policy = load_policy(run, seconds=seconds, seed=0)
    times: list[float] = []
    spec = policy.spec
    game: Any = make_adapter(spec.env_id, spec.env_kwargs, spec)
    views: dict[int, Any] = {}
    while len(times) < moves:
        if not views:
            views = game.reset(len(times)).views
            policy.reset()
        actions = {}
        for seat, (observation, mask) in views.items():
            began = time.monotonic()
            actions[seat] = policy.act(observation, seat, mask, game=game.state if spec.open_spiel else game.env)
            times.append((time.monotonic() - began) / seconds)
        views = game.step(actions).views
    thought = [share for share in times if share > 0.5]
    low, middle, high = np.percentile(thought, [5, 50, 100])
    print(f"{len(thought)} moves took {middle:.2f} of the time; 5% under {low:.2f}, and the longest {high:.2f}.")


if __name__ == "__main__":
    torch.set_num_threads(1)
    tyro.extras.subcommand_cli_from_dict({"exploitability": exploitability, "clock": clock})
