"""Launching runs and scoring them."""

import contextlib
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from arena.common.statistics import mean_interval
from arena.games.examining.probe import describe
from arena.games.stepping.host import Host
from arena.play.loading import load_agents, load_player
from arena.play.matches import duels
from arena.play.players import player_of
from arena.search.uct import UctPlayer
from arena_utils import load_state
from benchmarks import referee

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


class OpenSpielUct:
    """OpenSpiel's own C++ bot at a table of the built-in Connect Four: a referee from outside the project."""

    deterministic = False

    def __init__(self, simulations: int) -> None:
        import pyspiel

        self.game = pyspiel.load_game("connect_four")
        self.bot = referee.uct(self.game, simulations)
        self.states: dict[int, Any] = {}

    def act(self, games: Any, where: Any) -> np.ndarray:
        moves = []
        for game, board in zip(where[0], games.obs[where], strict=True):
            # Catch up with the stones played since the last call.
            state = self.states.setdefault(game, self.game.new_initial_state())
            self.states[game] = state = _replay(state, board.reshape(6, 7, 2))
            moves.append([self.bot.step(state)])
            state.apply_action(moves[-1][0])
        return np.array(moves)


def _replay(state: Any, board: np.ndarray) -> Any:
    """The state that shows `board` to its mover, reached from `state`; None if there is none."""
    played = state.history()
    if not (missing := int(board.sum()) - len(played)):
        return state
    for column in state.legal_actions():
        if board[5 - played.count(column), column, missing % 2] and (found := _replay(state.child(column), board)):
            return found
    return None


def score_against_open_spiel(player: Any, simulations: int, games: int) -> float:
    """On Connect Four, over two-move openings from both seats."""
    players = [player, OpenSpielUct(simulations)]
    return float(
        duels(Host(describe("connect_four"), 1), players, [(0, 1)], range(games // 2), 0, opening=(2, 2))[0].mean()
    )


def peak_memory(flags: list[str]) -> float:
    """Run the main script, and return the most megabytes that it and its workers held together."""
    process = psutil.Popen([sys.executable, ROOT / "ppo_selfplay.py", *flags], stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))
        time.sleep(0.25)
    if process.returncode:
        raise RuntimeError(f"ppo_selfplay.py {flags} exited with status {process.returncode}")
    return peak / 2**20
