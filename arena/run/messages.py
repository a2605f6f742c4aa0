"""What a run says when it begins and when it ends."""

import sys
from pathlib import Path

from arena.common.config import command_line
from arena.run.launch import Setup


def starting(setup: Setup, path: Path) -> str:
    args = setup.args
    changed = [name for name, default in vars(type(args)()).items() if getattr(args, name) != default]
    chosen = [f"{name}={getattr(args, name)}" for name in changed if name not in setup.given and name != "device"]
    return f"Training on {args.env_id} ({args.device}) in {path}\nChosen for this game: {', '.join(chosen)}"


def stopped(path: Path) -> str:
    launcher = sys.argv[0]
    program = ["python", launcher] if launcher.endswith(".py") else [Path(launcher).name]
    return f"Stopped; the last good state is saved. To continue:\n  {command_line([*program, '--resume', path])}"


def finished(path: Path, timesteps: int, seconds: float) -> str:
    return (
        f"Finished {timesteps:,} timesteps in {seconds:.0f} s. The run is in {path}\n"
        f"  {command_line(['tensorboard', '--logdir', path])}\n"
        f"  in Python: policy = arena.load_policy({str(path)!r})"
    )
