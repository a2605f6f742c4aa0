"""Telling the user why a slow game's start takes a while."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

PATIENCE = 1.0  # seconds to wait in silence


class Meter:
    """Counts the moves of a trial and of its copies."""

    def __init__(self) -> None:
        self.moves = 0
        self._bar: tqdm | None = None

    def tick(self, moves: int) -> None:
        self.moves += moves
        if self._bar is not None:
            self._bar.update(moves)

    @contextmanager
    def shown(self, name: str, expected: int, skippable: list[str]) -> Iterator[None]:
        """If the work takes long, say so on stderr, and give a terminal a bar."""
        line = f"Probing {name} with random play, to find its traits."
        if skippable:
            line += f" To skip most of this, declare these in its metadata, or as flags: {', '.join(skippable)}"
        timer = threading.Timer(PATIENCE, tqdm.write, (line, sys.stderr))  # a single call of the game may take longer
        with tqdm(total=expected, unit=" moves", leave=False, ascii=True, delay=PATIENCE, disable=None) as self._bar:
            timer.start()
            try:
                yield
            finally:
                timer.cancel()
                timer.join()
