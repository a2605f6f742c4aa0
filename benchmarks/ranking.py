"""Do our rankings agree with referees from outside? `python -m benchmarks.ranking [NAME ...]`.

For each game it trains a few runs, and prints Spearman's correlation with the referee: of `evaluate`'s ranking of
snapshots from all runs, and of each run's own rating curve. Card games have no such referee, so there the curve of a
three-minute run is set beside a long evaluation of its snapshots.
"""

import contextlib
import io
import itertools
import re
import shlex
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import tyro
from scipy.stats import spearmanr
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from arena import load_policy
from arena.judge.tables import read_csv
from arena.tools import evaluate
from arena_utils import load_file
from benchmarks.common import ROOT, scores, train

SOLVED = ROOT.parent / "shared/data/connect_four/pons_labelled.csv"  # Pascal Pons' positions, with their best moves
SEEDS, FROM_EACH = (1, 2, 3), 8


def right_moves(snapshot: Path) -> float:
    """The share of solved positions in which it keeps its win or draw."""
    policy, right = load_policy(snapshot), []
    for row in read_csv(SOLVED)[::2]:
        board, moves = np.zeros((6, 7, 2), np.int8), [int(digit) - 1 for digit in row["moves"]]
        for ply, column in enumerate(moves):
            board[5 - moves[:ply].count(column), column, (len(moves) - ply) % 2] = 1
        move = policy.act(board, len(moves) % 2, ~board[0].any(1))
        right.append(str(move + 1) in row["best_columns"])
    return float(np.mean(right))


def against_alpha_beta(snapshot: Path) -> float:
    return float(scores(snapshot, f"{ROOT}/examples/referees.py:two_plies", 600).mean())


def safety(snapshot: Path) -> float:
    """Minus its exploitability, as OpenSpiel works it out."""
    import pyspiel

    policy, table = load_policy(snapshot), {}
    game = pyspiel.load_game(policy.spec.env_id.removeprefix("openspiel/"))
    states = [game.new_initial_state()]
    for state in states:
        states += map(state.child, state.legal_actions())
        if state.current_player() >= 0 and state.information_state_string() not in table:
            seen, mask = np.array(state.information_state_tensor()), np.array(state.legal_actions_mask())
            probs = policy.probs(seen, state.current_player(), mask)
            table[state.information_state_string()] = [(move, probs[move]) for move in state.legal_actions()]
    return -pyspiel.exploitability(game, table)


GAMES: dict[str, tuple[str, str, Callable[[Path], float]]] = {
    "connect_four": ("connect_four", "--total-timesteps 2e6", right_moves),
    "sowing": (f"{ROOT}/examples/sowing.py:Sowing", "", against_alpha_beta),
    "kuhn": ("openspiel/kuhn_poker", "--total-timesteps 3e6", safety),
    "leduc": ("openspiel/leduc_poker", "--total-timesteps 5e6", safety),
}
CARD_GAMES = {"euchre": "openspiel/euchre", "president": f"{ROOT.parent}/shared/cases/president.py:President"}


def curve(run: Path, tag: str) -> dict[int, float]:
    events = [event for path in run.glob("events.out.*") for event in LegacyEventFileLoader(str(path)).Load()]
    return {event.step: value.simple_value for event in events for value in event.summary.value if value.tag == tag}


def beside_a_long_evaluation(run: Path, out: Path, games: int = 200) -> str:
    """Each point of the curve is paired with the snapshot nearest to it, and those play one another."""
    stored = {load_file(path, "snapshot")["timesteps"]: path.resolve() for path in run.glob("pool/*/*/*.pt")}
    points = curve(run, "at_a_glance/1_best_rating")
    ratings = {stored[min(stored, key=lambda steps: abs(steps - step))]: rating for step, rating in points.items()}
    with contextlib.redirect_stdout(io.StringIO()):
        evaluate.main([*map(str, ratings), "--games", str(games), "--out", str(out)])
    rows = read_csv(out / "ratings.csv")
    agreement = spearmanr([-int(row["rank"]) for row in rows], [ratings[Path(row["source"])] for row in rows])
    share = list(curve(run, "charts/rating_time_share").values())[-1]
    return f"{agreement.statistic:.2f} over {len(rows)} points; training waited {share:.1%} of its time for ratings"


def main(names: tuple[str, ...] = (*GAMES, *CARD_GAMES), /, out: Path = Path("runs/bench-ranking")) -> None:
    torch.set_num_threads(1)
    out = out.resolve()
    for name, seed in itertools.product(filter(CARD_GAMES.get, names), SEEDS):
        flags = f"--env-id {shlex.quote(CARD_GAMES[name])} --max-seconds 180 --seed {seed}"
        train(run := out / f"{name}_{seed}", flags)
        print(f"{name}, seed {seed}: {beside_a_long_evaluation(run, run / 'long')}")
    for name in filter(GAMES.get, names):
        env_id, flags, referee = GAMES[name]
        truth: dict[Path, float] = {}
        chosen: list[Path] = []
        for seed in SEEDS:
            # A snapshot at every iteration, so that each point of the curve has one.
            every = f"--seed {seed} --num-threads 1 --iterations-per-reload 1 --max-snapshots 0"
            state = train(run := out / f"{name}_{seed}", f"--env-id {shlex.quote(env_id)} {flags} {every}")
            ratings, steps = curve(run, "at_a_glance/1_best_rating"), state["timesteps"] // state["iteration"]
            snapshots = [run / f"pool/policy_0/member_0/iteration_{step // steps:06}.pt" for step in ratings]
            truth |= {snapshot: referee(snapshot) for snapshot in snapshots}
            chosen += [snapshots[index] for index in np.linspace(0, len(snapshots) - 1, FROM_EACH).astype(int)]
            agreement = spearmanr(list(ratings.values()), [truth[one] for one in snapshots]).statistic
            share = list(curve(run, "charts/rating_time_share").values())[-1]
            print(f"{name}, seed {seed}: {agreement:.2f} over {len(ratings)} points; judging took {share:.1%}")
        began = time.monotonic()
        with contextlib.redirect_stdout(io.StringIO()) as said:
            evaluate.main([*map(str, chosen), "--env-id", env_id, "--out", str(out / name)])
        rows, seconds = read_csv(out / name / "ratings.csv"), time.monotonic() - began
        agreement = spearmanr([-int(row["rank"]) for row in rows], [truth[Path(row["source"])] for row in rows])
        estimate = re.findall(r"about \d+ s more", said.getvalue())[0]
        print(f"{name}, {len(rows)} snapshots together: {agreement.statistic:.2f} ({seconds:.0f} s; {estimate})")


if __name__ == "__main__":
    tyro.cli(main)
