"""Write a tiny run from each script, once for each format: `PYTHONPATH=. python tests/make_fixtures.py`."""

import socket
from pathlib import Path

import torch

from arena import load_policy
from arena_utils import FORMAT_VERSION
from benchmarks.faults import FLAGS

if __name__ == "__main__":
    socket.gethostname = lambda: "fixture"  # TensorBoard puts it in file names
    for script, flags in FLAGS.items():
        run = Path(__file__).parent / f"fixtures/format_{FORMAT_VERSION}/{script}"
        if run.exists():  # as it was released
            continue
        small = "--width 8 --num-envs 8 --num-threads 1 --max-snapshots 2 --total-iterations 7"
        __import__(script).main([*f"{flags} {small}".split(), "--run-dir", str(run)])
        board = torch.zeros(6, 7, 2, dtype=torch.int8)
        board[5, 1, 0] = board[5, 3, 1] = 1
        probs = load_policy(run).probs({"observation": board.numpy(), "action_mask": [1] * 7}, "player_0")
        torch.save({"observation": board, "probs": torch.tensor(probs)}, run / "expected.pt")
        (run / ".lock").unlink(missing_ok=True)
