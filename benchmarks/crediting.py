"""Does `impala.py` find the best policy of the tests' crediting games? `python -m benchmarks.crediting [NAME ...]`."""

import contextlib
import io
import shlex
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tyro

import impala
from arena import load_policy
from arena_utils import load_state
from benchmarks.common import ROOT

Act = Callable[..., Any]


def has_a_code(act: Act) -> bool:
    return all(act(1 + act(np.array([secret, 0]), "speaker_0"), "listener_0") == 2 * secret for secret in (0, 1))


def reads_branches(act: Act) -> bool:
    moves = [act({"a": (5 + secret, [3, 4])}, None, [1, 1, 1, 1, 1, 0]).tolist() for secret in (0, 1)]
    return moves == [[1, 1], [2, 1]]


def tells_the_latecomer_apart(act: Act) -> bool:
    return [act(step, 0, earlier=range(step)) for step in range(3)] == [0, 0, 0] and act(2, 1) == 1


def hits_the_target(act: Act) -> bool:
    return bool(np.allclose(act(0, "archer_0"), [17, 20], atol=0.6)) and act(0, "judge_0") == 8


# By game in tests/toy_games.py: further flags, and whether a policy is the best.
GAMES: dict[str, tuple[str, Callable[[Act], bool]]] = {
    "bait": ("", lambda act: act(0, "player_0") == 1),
    "odd_turns": ("", lambda act: [act(state, "player_0") for state in (0, 1)] == [1, 0]),
    "dilemma": ("", lambda act: act(0, 0) == act(0, 1) == 1),
    "teams": ("", lambda act: [act(0, seat) for seat in range(4)] == [1, 0, 1, 0]),
    "signalling": ("--no-shuffle-seats --ent-coef 0.3 --total-iterations 30", has_a_code),
    "mortal": ("", lambda act: act(0, "player_1") == 1),
    "latecomer": ("", tells_the_latecomer_apart),
    "long_wait": ("--env-kwargs '{length: 9}'", lambda act: act(0, "player_0") == 1),
    "branches": ("", reads_branches),
    "aim": ("--total-iterations 40", hits_the_target),
}


def decisions(run: Path) -> Act:
    """The run's likeliest action, after the seat's `earlier` observations in that episode."""
    policy = load_policy(run)

    def act(observation: Any, seat: Any, mask: Any = None, earlier: Iterable[Any] = ()) -> Any:
        policy.reset()
        for seen in earlier:
            policy.act(seen, seat)
        return policy.act(observation, seat, mask, sample=False)

    return act


def main(names: tuple[str, ...] = tuple(GAMES), /, seeds: tuple[int, ...] = (1, 2, 3), iterations: int = 10) -> None:
    for name in names:
        flags, is_best = GAMES[name]
        for agent in ("vtrace", "opre"):
            solved, seconds = [], []
            for seed in seeds:
                with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
                    run = Path(folder) / "run"
                    game = "--env-id", f"{ROOT}/tests/toy_games.py:{name}", "--run-dir", str(run)
                    own = f"--agent {agent} --seed {seed} --total-iterations {iterations} --max-seconds 90 {flags}"
                    impala.main([*game, *shlex.split(own)])
                    solved.append(is_best(decisions(run)))
                    seconds.append(load_state(run)[0]["seconds"])
            print(f"{name}, {agent}: {sum(solved)} of {len(seeds)} seeds, in at most {max(seconds):.0f} s")


if __name__ == "__main__":
    tyro.cli(main)
