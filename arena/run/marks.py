"""The steps at which curves get their points. They follow from a run's settings alone, never from its seed or the
machine's speed, so that the curves of several runs can be averaged."""

from collections.abc import Callable
from typing import Any

JUDGED_POINTS = 20  # in a run whose length is known


class Marks:
    """Marks are multiples of `unit`: the timesteps in an iteration, or a nominal number where iterations differ."""

    def __init__(self, args: Any) -> None:
        self.args, self.unit, self.nominal = args, 0, False

    def logged(self, after: int, until: int) -> list[int]:
        """Every one of the first 64, then 32 each time the run's length doubles."""
        return self._among(after, until, lambda tick: _thinning(tick, 32))

    def judged(self, after: int, until: int, apart: float) -> list[int]:
        """At least `apart` timesteps apart: evenly spread, or if the clock ends the run, five for each doubling."""
        if not self.unit:
            return []
        least, ticks = max(-int(-apart // self.unit), 1), self._length()
        if ticks:
            return self._among(after, until, lambda _: max(ticks // JUDGED_POINTS, least))
        least = max(least, 1 if self.nominal else 3)  # each point has a fixed cost, which would tell at the start
        return self._among(after, until, lambda tick: least * _thinning(tick // least, 5))

    def last(self, timesteps: int) -> int:
        """The step of a finished run's last point."""
        return min(timesteps, self.args.total_timesteps or timesteps) if self.nominal else timesteps

    def _length(self) -> int | None:
        args = self.args
        if args.max_seconds or (self.nominal and args.total_iterations):
            return None
        limits = args.total_timesteps and args.total_timesteps // self.unit, args.total_iterations
        return min((int(limit) for limit in limits if limit), default=None)

    def _among(self, after: int, until: int, stride: Callable[[int], int]) -> list[int]:
        ticks = range(after // self.unit + 1, self.last(until) // self.unit + 1) if self.unit else ()
        return [tick * self.unit for tick in ticks if tick % stride(tick) == 0]


def _thinning(tick: int, per_doubling: int) -> int:
    return 2 ** max((tick // per_doubling).bit_length() - 1, 0)
