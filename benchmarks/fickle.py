"""A game for `benchmarks.stops`. It leaves a process of its own running, and exits or hangs when a file says so."""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from examples.sowing import Sowing


class Fickle(Sowing):
    engine: subprocess.Popen | None = None

    def __init__(self, orders: str) -> None:
        super().__init__()
        self.orders = orders
        Fickle.engine = Fickle.engine or subprocess.Popen(
            ["sleep", "600"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

    def step(self, action: Any) -> None:
        if Path(self.orders).exists():
            if Path(self.orders).read_text() == "exit":
                sys.exit()
            time.sleep(600)
        super().step(action)
