"""How often each position has been met."""

import zlib
from collections import Counter

import numpy as np

MOST_TALLIED = 2**20


class Tally:
    """A table of a fixed size, which starts afresh when it is full."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()

    def add(self, obs: np.ndarray, seats: np.ndarray) -> np.ndarray:
        """Count these rows. Returns each one's count, itself included."""
        if len(self._counts) > MOST_TALLIED:
            self._counts.clear()
        counts = np.zeros(len(obs))
        for index, (row, seat) in enumerate(zip(obs, seats.tolist(), strict=True)):
            self._counts[key := zlib.crc32(row.tobytes(), seat)] += 1
            counts[index] = self._counts[key]
        return counts
