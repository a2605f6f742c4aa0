"""How long a move may be thought about: by a count of simulations, by the clock, or by whichever ends first."""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

AIM = 0.95  # of the time allowed; the rest is for choosing the move
BOLDNESS = 0.4  # of the time left, for one portion; the next may be slower, since the first find answers in a cache


class Budget(NamedTuple):
    """0 sets no limit of that kind."""

    simulations: int = 0
    seconds: float = 0.0


class Allowance:
    """What is left of one move's budget."""

    def __init__(self, budget: Budget, began: float | None = None) -> None:
        self.is_timed, self._left = bool(budget.seconds), budget.simulations or np.inf
        began = time.monotonic() if began is None else began
        self.deadline = began + AIM * budget.seconds if self.is_timed else np.inf

    def is_up(self) -> bool:
        return time.monotonic() > self.deadline

    def part_way(self, share: float) -> float:
        """The time at which that share of what is left will have gone."""
        return self.deadline * share + time.monotonic() * (1 - share)

    def portions(self, least: int, parts: int = 1) -> Iterator[int]:
        """Simulations to run before asking again. A count comes in so many `parts`, and a clock starts at `least`."""
        size = least if self.is_timed else -(-int(self._left) // parts)
        while size := int(min(size, self._left)):
            began = time.monotonic()
            yield size
            self._left -= size
            if self.is_timed:
                now = time.monotonic()
                affordable = size * (self.deadline - now) / max(now - began, 1e-6)
                size = max(min(4 * size, int(BOLDNESS * affordable)), least) if affordable >= least / 2 else 0


@contextmanager
def uninterrupted(budget: Budget) -> Iterator[None]:
    """A full collection of garbage can take a tenth of a second, so against a clock it waits."""
    pauses = bool(budget.seconds) and gc.isenabled()
    if pauses:
        gc.disable()
    try:
        yield
    finally:
        if pauses:
            gc.enable()
