"""Launching runs and scoring them."""

import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from arena.loading import load_agents, load_player
from arena.matches import duels
from arena.players import player_of
from arena.statistics import mean_interval
from arena.uct import UctPlayer
from arena_envs.host import Host
from arena_utils import load_state

ROOT = Path(__file__).parent.parent


def train(run: Path, flags: str, script: str = "ppo_selfplay") -> dict[str, Any]:
    """Train in a fresh process, unless the run is already there, and return its state."""
    if not (run / "state.pt").exists() or not load_state(run)[0]["finished"]:
        where = ["--resume", str(run)] if (run / "args.yaml").exists() else [*shlex.split(flags), "--run-dir", str(run)]
        subprocess.run([sys.executable, ROOT / f"{script}.py", *where], check=True, stdout=subprocess.DEVNULL)
    return load_state(run)[0]


def scores(run: Path, opponent: str | int, games: int, **options: Any) -> np.ndarray:
    """The run's score in each game against a named player, or against UCT with that many simulations."""
    agents = load_agents(run)
    spec = agents[0].spec
    rival = UctPlayer(opponent) if isinstance(opponent, int) else load_player(opponent, spec)
    with Host(spec, 200, 0) as host:
        return duels(host, [player_of(agents), rival], [(0, 1)], range(games // 2), 0, **options)[0][:, 0]


def mean_and_error(values: Any, digits: int = 2) -> str:
    """The mean, and the half-width of its 95% interval by Student's t."""
    mean, _, high = mean_interval(values)
    return f"{mean:.{digits}f} ± {high - mean:.{digits}f}"
