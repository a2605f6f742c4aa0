"""Turn a Connect Four run into a submission for Kaggle's ConnectX: `python examples/connectx.py RUN submission.py`.

The submission is the exported file with the rules below added to it, so that it can think against the clock.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

think: Any  # the exported file has it

# SUBMITTED
ROWS, COLUMNS, SECONDS = 6, 7, 0.3  # Kaggle allows two for a move, which is stronger
# A state is each seat's stones as bits. The spare bit above each column keeps lines from wrapping round.
BITS = 1 << (
    ROWS - 1 - np.arange(ROWS, dtype=np.int64)[:, None] + (ROWS + 1) * np.arange(COLUMNS)
)  # [row from the top, column]


def legal(state: tuple[int, int], seat: int) -> list[int]:
    return [column for column in range(COLUMNS) if not (state[0] | state[1]) >> (column * (ROWS + 1) + ROWS - 1) & 1]


def result(state: tuple[int, int], seat: int, column: int) -> tuple[tuple[int, int], int, list[int] | None]:
    taken = state[0] | state[1]
    stones = state[seat] | (taken + (1 << column * (ROWS + 1))) & ~taken
    state = (state[0], stones) if seat else (stones, state[1])
    for shift in (1, ROWS, ROWS + 1, ROWS + 2):
        if (pairs := stones & stones >> shift) & pairs >> 2 * shift:
            return state, seat, [-1, 1] if seat else [1, -1]
    return state, 1 - seat, None if legal(state, 1 - seat) else [0, 0]


def observe(state: tuple[int, int], seat: int) -> np.ndarray:
    return np.stack([BITS & state[seat], BITS & state[1 - seat]], 2) != 0


def agent(observation: Any, configuration: Any) -> int:
    """Kaggle calls the last function in the file."""
    board = np.reshape(observation["board"], (ROWS, COLUMNS))
    state = int(BITS[board == 1].sum()), int(BITS[board == 2].sum())
    return int(think(state, observation["mark"] - 1, SECONDS, legal, result, observe))  # noqa: F821


# END


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    run, out = sys.argv[1], Path(sys.argv[2])
    rules = Path(__file__).read_text().partition("# SUBMITTED\n")[2].partition("# END\n")[0]
    with tempfile.TemporaryDirectory() as folder:
        bot = Path(folder, "bot.py")
        if status := subprocess.run([sys.executable, "-m", "arena", "export", run, "--out", str(bot)]).returncode:
            sys.exit(status)
        out.write_text(f"{bot.read_text()}\n\n{rules}")
    print(f"Submit {out}.")
