"""Running the training scripts from a tool. Tools never import them."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from arena_envs.errors import RunError

SCRIPTS = ("ppo_selfplay", "ppo_pbt", "alphazero", "brexit")
PARENT = "ARENA_PARENT_PID"  # a run saves and stops once the process that this names is gone


def script_command(script: str) -> list[str]:
    """The scripts lie beside this package, both in a checkout and when installed."""
    return [sys.executable, str(Path(__file__).parent.parent / f"{script}.py")]


def start_script(script: str, flags: list[str], **options: Any) -> subprocess.Popen:
    # On Windows a virtual environment's python is a launcher, so the script's parent is not this process.
    environment = os.environ | ({} if os.name == "nt" else {PARENT: str(os.getpid())})
    return subprocess.Popen([*script_command(script), *flags], env=environment, stdin=subprocess.DEVNULL, **options)


def check_settings(script: str, settings: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The script's verdict on each mapping of settings: an `error`, or them as `given` and `resolved`, and `unused`."""
    command = [*script_command(script), "--check-settings"]
    done = subprocess.run(command, input=json.dumps(settings), capture_output=True, text=True)
    if done.returncode:
        raise RunError(f"{script}.py failed while checking settings:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])
