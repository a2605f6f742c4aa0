"""What a run says when it begins and when it ends."""

import sys
from pathlib import Path

from arena import stops
from arena.common.config import command_line
from arena.common.settings import flag
from arena.games.traits import explain
from arena.run.setup import Setup

NEVER_TRAINED = (
    "Warning: this run never trained, so its player is the one that it started with. Give it a higher limit."
)
CORRECTED_LATE = (
    "Warning: a guess was corrected at {:.0%} of the run. To learn more under it, resume with a higher limit."
)
CUT_SHORT = (
    "The time ran out in the middle of some games, which were left out. `python -m arena evaluate` judges a run."
)


def starting(setup: Setup, path: Path) -> str:
    args = setup.args
    processes = f", {args.num_processes} processes" if args.num_processes > 1 else ""
    return f"Training on {args.env_id} ({args.device}{processes}) in {path}"


def description(setup: Setup) -> str:
    args = setup.args
    changed = [name for name, default in vars(type(args)()).items() if getattr(args, name) != default]
    chosen = [f"{name}={getattr(args, name)}" for name in changed if name not in setup.given]
    return "\n".join([*setup.notices, "", *explain(setup.spec), "", "Chosen for this game:", *chosen, ""])


def limit_in_words(setup: Setup, name: str) -> str:
    if not name:
        return ""
    value = f"{getattr(setup.args, name):,}".removesuffix(".0").replace(",", "_")
    return f"{'' if name in setup.given else 'the default '}{flag(name)} {value}"


def no_further(setup: Setup, name: str) -> str:
    return f"It has reached its limit, {limit_in_words(setup, name)}. To train further, give a higher one."


def stopped(path: Path, number: int = 0) -> str:
    launcher = sys.argv[0]
    program = ["python", launcher] if launcher.endswith(".py") else [Path(launcher).name]
    cause = stops.describe(number) if number else "Stopped"
    return f"{cause}; the last good state is saved. To continue:\n  {command_line([*program, '--resume', path])}"


def finished(path: Path, timesteps: int, seconds: float, limit: str = "") -> str:
    return (
        f"Finished {timesteps:,} timesteps in {seconds:.0f} s{limit and f', at {limit}'}. The run is in {path}\n"
        f"  {command_line(['tensorboard', '--logdir', path])}\n"
        f"  in Python: policy = arena.load_policy({str(path)!r})"
    )
