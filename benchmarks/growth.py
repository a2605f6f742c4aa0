"""Time per step and memory as a run grows tenfold: `python -m benchmarks.growth`. It writes about 7 GB of snapshots."""

import os
import shutil
import tempfile
from pathlib import Path

from arena_utils import POOL_FOLDER, STATE_FILE, SnapshotId, listed_snapshots, load_state, save_file
from benchmarks.common import peak_memory


def measure(name: str, run: Path, flags: str) -> float:
    """Run the main script, and report the time per step and the peak memory of this launch."""
    before = load_state(run)[0] if run.exists() else {"timesteps": 0, "seconds": 0}
    where = ["--resume" if run.exists() else "--run-dir", str(run)]
    peak = peak_memory([*where, *flags.split()])
    state = load_state(run)[0]
    pace = 1e6 * (state["seconds"] - before["seconds"]) / (state["timesteps"] - before["timesteps"])
    print(f"{name}: {pace:.1f} µs a step, {peak:.0f} MB", flush=True)
    return pace


def with_history(source: Path, run: Path, count: int) -> Path:
    """A copy of a run whose pool has been padded, with copies of its newest snapshot, as if it had gone on longer."""
    shutil.copytree(source, run)
    state = load_state(run)[0]
    ids = listed_snapshots(state["parts"]["pool"])
    more = [SnapshotId(0, 0, ids[-1].iteration + n + 1) for n in range(count - len(ids))]
    for snapshot in more:
        shutil.copyfile(run / POOL_FOLDER / ids[-1].path, run / POOL_FOLDER / snapshot.path)
    state["parts"]["pool"]["ids"] = state["parts"]["pool"]["ids"].new_tensor(ids + more)
    save_file(run / STATE_FILE, "state", state | {"iteration": more[-1].iteration})
    os.sync()  # or the run's own saves would queue behind all these copies
    return run


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        measure("warming up", out / "warm", "--total-iterations 1")
        short = measure("40 iterations", out / "short", "--total-iterations 40")
        print(f"  {measure('400 iterations', out / 'long', '--total-iterations 400') / short - 1:+.0%}")
        # Every draw is historical and every iteration reloads, so the cache fills and most draws come from disk.
        draws = "--max-snapshots 0 --selfplay-recent-prob 0 --iterations-per-reload 1 --curriculum pfsp"
        paces = [
            measure(
                f"{n:,} snapshots", with_history(out / "long", out / str(n), n), f"{draws} --total-iterations {n + 440}"
            )
            for n in (1000, 10_000)
        ]
        print(f"  {paces[1] / paces[0] - 1:+.0%}")
        paces = [
            measure(f"{n} members", out / f"members-{n}", f"--size-population {n} --total-iterations 240")
            for n in (3, 30)
        ]
        print(f"  {paces[1] / paces[0] - 1:+.0%}")


if __name__ == "__main__":
    main()
