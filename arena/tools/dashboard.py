"""Browse what training, evaluate and sweep wrote. The page is served to this machine only."""

import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from arena.common.config import parse_tool
from arena.errors import UserError, import_extra
from arena.run import setting
from arena.tools._scripts import with_package_on_path


@dataclass
class Args:
    runs: Positional[tuple[str, ...]]
    """runs, sweeps, evaluate's --out folders, or folders that hold them"""
    port: int = setting(8501, between=(1, 65535))
    """the port on 127.0.0.1"""


def main(argv: Sequence[str]) -> None:
    args = parse_tool(Args, argv, "dashboard", __doc__)
    folders = [Path(name) for name in args.runs or ["runs"]]
    if missing := [folder for folder in folders if not folder.is_dir()]:
        raise UserError(f"There is no folder {missing[0]}. Give a run, a sweep's folder, or runs.")
    import_extra("streamlit", "streamlit", "The dashboard")
    try:
        socket.create_server(("127.0.0.1", args.port)).close()
    except (OSError, OverflowError) as error:
        raise UserError(f"Port {args.port} cannot be used ({error}). Choose another with --port.") from None
    options = {"server.address": "127.0.0.1", "server.port": args.port, "browser.serverAddress": "127.0.0.1"}
    options |= {"server.headless": "true", "server.fileWatcherType": "none"}
    options |= {"browser.gatherUsageStats": "false", "client.toolbarMode": "minimal"}
    command = [sys.executable, "-m", "streamlit", "run", str(Path(__file__).with_name("dashboard_page.py"))]
    # Or a page elsewhere could point its own name at 127.0.0.1, and read the runs.
    command += ["--server.allowedHosts=127.0.0.1", "--server.allowedHosts=localhost"]
    command += [*(f"--{name}={value}" for name, value in options.items()), "--", *map(str, folders)]
    os.environ.update(with_package_on_path())
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(sys.executable, command)  # so that a signal to this process stops the server
