"""Requests to stop, noted at once and heeded between iterations."""

import os
import signal
import threading
import time
from contextlib import ExitStack
from typing import Any

from arena.common.processes import PARENT


class Signals:
    def __init__(self) -> None:
        self.number, self._received_at = 0, 0.0

    def listen(self, exits: ExitStack) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                exits.callback(signal.signal, number, signal.signal(number, self._note))

    def look_for_parent(self) -> None:
        if os.environ.get(PARENT, str(os.getppid())) != str(os.getppid()):
            self.number = signal.SIGTERM

    def _note(self, number: int, _: Any) -> None:
        # Launchers may pass one Ctrl-C on as several, so only a later one means "now".
        if number == signal.SIGINT and self.number and time.monotonic() - self._received_at > 1:
            raise KeyboardInterrupt
        if not self.number:
            self.number, self._received_at = number, time.monotonic()
