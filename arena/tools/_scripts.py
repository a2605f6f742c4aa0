"""Finding and running a training script from a tool. A script is one of ours by name, or any file by its path."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from typing import Any

from arena import stops
from arena.common.config import ANSWER, packed, unpacked
from arena.common.processes import HOME, PARENT
from arena.errors import RunError, UserError


def script_command(script: str) -> list[str]:
    """Our scripts lie beside this package, both in a checkout and when installed."""
    return [sys.executable, script if script.endswith(".py") else str(HOME / f"{script}.py")]


def with_package_on_path() -> dict[str, str]:
    """The environment in which a file in any folder can import this package, from a checkout too."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(HOME)]))}


def start_script(script: str, flags: list[str], **options: Any) -> subprocess.Popen:
    # On Windows a virtual environment's python is a launcher, so the script's parent is not this process.
    environment = with_package_on_path() | ({} if os.name == "nt" else {PARENT: str(os.getpid())})
    options["creationflags"] = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)  # which Ctrl-Break can be sent to
    return subprocess.Popen([*script_command(script), *flags], env=environment, stdin=subprocess.DEVNULL, **options)


def ask_to_stop(process: subprocess.Popen) -> None:
    """So that it saves. On Windows, `terminate` would kill it."""
    process.send_signal(getattr(signal, "CTRL_BREAK_EVENT", signal.SIGTERM))


def train_quietly(flags: list[str]) -> None:
    """Run ppo_selfplay.py to its end. If we are asked to stop, so is it."""
    process = start_script("ppo_selfplay", flags, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    while not stops.wanted():
        with contextlib.suppress(subprocess.TimeoutExpired):
            errors = process.communicate(timeout=0.25)[1]
            if process.returncode:
                raise RunError(f"Training failed:\n{errors}")
            return
    ask_to_stop(process)
    process.communicate()
    raise stops.Stopped(stops.requests.number)


def check_settings(script: str, settings: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The script's answer for each mapping of settings: an `error`, or them as `given` and `resolved`, and `unused`."""
    command = [*script_command(script), "--check-settings"]
    asked, environment = json.dumps(list(map(packed, settings))), with_package_on_path()
    done = subprocess.run(command, input=asked, env=environment, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise RunError(f"{command[1]} failed while checking settings:\n{done.stderr[-2000:]}")
    try:
        answers = json.loads(re.findall(f"(?m)^{ANSWER}(.*)", done.stdout)[-1])
    except (IndexError, ValueError):
        raise UserError(f"{command[1]} did not answer as a training script. Keep the `main` that it copies.") from None
    for answer in answers:
        answer |= {kind: unpacked(answer[kind]) for kind in ("given", "resolved") if kind in answer}
    return answers
