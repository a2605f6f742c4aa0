"""The heavier games, with default settings: each trains, saves, resumes and loads. `python -m benchmarks.families`.

The tests do the same for the lighter ones, with smaller batches.
"""

import tempfile
from pathlib import Path

import tyro

from arena import load_policy
from arena.games.adapters.sources import make_adapter
from arena_utils import load_state
from benchmarks.common import peak_memory

GAMES = (
    "atari/pong",
    "PongNoFrameskip-v4",
    "butterfly/pistonball",
    "classic/chess",
    "classic/texas_holdem_no_limit",
    "magent2/battle",
    "sisl/pursuit",
)


def main(games: tuple[str, ...] = GAMES, /) -> None:
    for env_id in games:
        with tempfile.TemporaryDirectory() as run:
            launches = ["--env-id", env_id, "--run-dir", run], ["--resume", run]
            peak = max(peak_memory([*flags, "--total-iterations", str(n)]) for n, flags in enumerate(launches, 1))
            policy, steps = load_policy(run), load_state(Path(run))[0]["timesteps"]
        game = make_adapter(env_id, policy.spec.frame_ready_kwargs)
        game.step(
            {seat: policy.act(seen, game.seats[seat], mask) for seat, (seen, mask) in game.reset(0).views.items()}
        )
        print(
            f"{env_id}: {steps:,} timesteps over two launches, then played a move; at most {peak:,.0f} MB", flush=True
        )


if __name__ == "__main__":
    tyro.cli(main)
