"""Telling the user why a slow game's start takes a while."""

import sys
import threading
from typing import Any, Self

from tqdm import tqdm

PATIENCE = 1.0  # seconds to wait in silence


class Meter:
    """Counts the moves that experiments make. If they take long, it says so on stderr, and a terminal gets a bar."""

    def __init__(self, name: str) -> None:
        self.name, self.moves, self._skippable = name, 0, list[str]()
        self._bar = tqdm(unit=" moves", leave=False, ascii=True, delay=PATIENCE, disable=None)
        self._timer = threading.Timer(PATIENCE, self._announce)  # a single call of the game may take longer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self._timer.cancel()
        if self._timer.ident:
            self._timer.join()
        self._bar.close()

    def plan(self, moves: int, skippable: list[str]) -> None:
        self._bar.total, self._skippable = moves, skippable
        self._timer.start()

    def tick(self, moves: int) -> None:
        self.moves += moves
        self._bar.update(moves)

    def _announce(self) -> None:
        line = f"Probing {self.name} with random play, to find its traits."
        if self._skippable:
            line += f" To skip most of this, declare these in its metadata, or as flags: {', '.join(self._skippable)}"
        tqdm.write(line, sys.stderr)
