"""The comparisons in docs/schemes.md. Run the sweep first, then this:

python -m arena sweep configs/Schemes.yaml --jobs 2 && python -m benchmarks.schemes table
python -m arena sweep configs/Selection.yaml --jobs 2 && python -m benchmarks.schemes selection
"""

import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import torch
import tyro

from arena.common.processes import usable_cores
from arena.judge.tables import aligned
from benchmarks.common import mean_and_error, scores, train


def table(folder: Path, exploiter_steps: int) -> None:
    runs = sorted(path.parent for path in folder.glob("*/seed=*/state.pt"))

    def exploiter_of(run: Path) -> Path:
        return folder / "exploiters" / f"{run.parent.name}-{run.name}"

    def exploit(run: Path) -> None:
        target = f"--fixed-opponents {shlex.quote(str(run))} --fixed-opponent-prob 1"
        train(exploiter_of(run), f"{target} --total-timesteps {exploiter_steps} --num-threads 1")

    with ThreadPoolExecutor(usable_cores()) as threads:
        list(threads.map(exploit, runs))
    rows = []
    for scheme in sorted({run.parent.name for run in runs}):
        own = [run for run in runs if run.parent.name == scheme]
        strength = [
            mean_and_error([scores(run, budget, games).mean() for run in own])
            for budget, games in ((100, 2000), (1000, 400))
        ]
        rows.append(
            [scheme, *strength, mean_and_error([scores(exploiter_of(run), str(run), 2000).mean() for run in own])]
        )
    print(aligned(["Scheme", "Against UCT-100", "Against UCT-1000", "A fresh exploiter's score"], rows))


def selection(folder: Path) -> None:
    runs = sorted(path.parent for path in folder.glob("*/selection=True*/state.pt"))
    results = [scores(run, str(run.with_name(run.name.replace("True", "False"))), 4000).mean() for run in runs]
    print(f"With selection against without: {mean_and_error(results)}; by seed, {[f'{x:.3f}' for x in results]}")


def main(what: Literal["table", "selection"], /, folder: Path | None = None, exploiter_steps: int = 500_000) -> None:
    torch.set_num_threads(1)
    if what == "table":
        table(folder or Path("runs/Schemes"), exploiter_steps)
    else:
        selection(folder or Path("runs/Selection"))


if __name__ == "__main__":
    tyro.cli(main)
