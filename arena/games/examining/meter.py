"""Telling the user why a slow game's start takes a while."""

import io
import sys
import threading
import time
from typing import Any, Self

from tqdm import tqdm

PATIENCE, LONG = 1.0, 3.0  # seconds: to wait in silence, and of expected waiting that is announced at once


class Meter:
    """Counts the moves that experiments make. It stays silent unless they take long, and then writes to stderr."""

    def __init__(self, name: str) -> None:
        self.name, self.moves, self._total = name, 0, 0
        self._skippable: list[str] = []
        self._bar: tqdm | None = None
        self._slow = False
        self._timer = threading.Timer(PATIENCE, self._announce)  # a single call of the game may take longer

    def __enter__(self) -> Self:
        self._timer.start()
        return self

    def __exit__(self, *_: Any) -> None:
        self._timer.cancel()
        self._timer.join()
        if self._bar is not None:
            self._bar.close()

    def plan(self, moves: int, skippable: list[str]) -> None:
        self._total, self._skippable, self._began = moves, skippable, time.monotonic()

    def tick(self, moves: int) -> None:
        self.moves += moves
        spent = time.monotonic() - self._began
        if spent > PATIENCE / 10 and spent * self._total > LONG * self.moves:
            self._announce()
        if not self._slow:
            return
        if self._bar is None:
            if self._skippable:
                _say(f"To skip most of this, declare these in its metadata, or as flags: {', '.join(self._skippable)}")
            screen = sys.stderr if sys.stderr.isatty() else _Lines()
            pace = 0.2 if sys.stderr.isatty() else 5
            self._bar = tqdm(
                total=self._total,
                initial=self.moves,
                file=screen,
                unit=" moves",
                leave=False,
                mininterval=pace,
                ascii=True,
            )
        self._bar.total = max(self._bar.total, self.moves)
        self._bar.update(self.moves - self._bar.n)

    def _announce(self) -> None:
        if not self._slow:
            self._slow = True
            _say(f"Probing {self.name} with random play, to find its traits.")


class _Lines(io.StringIO):
    """Gives each state of a bar a line of its own, for a log."""

    def write(self, text: str) -> int:
        if text.strip():
            _say(text.strip())
        return len(text)


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
