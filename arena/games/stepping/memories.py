"""What recurrent players remember in a batch of games."""

import itertools
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

NOBODY = 0


class Memories:
    """One row for each game and seat, marked with its owner. To others, and in a new episode, it reads as zeros."""

    def __init__(self, games: int, seats: int) -> None:
        self._rows = np.zeros((games, seats, 0), np.float32)
        self._owners = np.full((games, seats), NOBODY)
        self._owners_until_now = self._owners.copy()  # before the last step's endings
        self._numbers: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
        self._new_numbers = itertools.count(NOBODY + 1)

    def read(self, owner: Any, where: tuple[np.ndarray, np.ndarray], size: int, final: bool = False) -> np.ndarray:
        """`final` asks about the episodes that the last step was played in, even if it ended them."""
        if size > self._rows.shape[2]:
            self._rows = np.pad(self._rows, [(0, 0), (0, 0), (0, size - self._rows.shape[2])])
        rows = self._rows[*where, :size]
        rows[(self._owners_until_now if final else self._owners)[where] != self._number(owner)] = 0
        return rows

    def write(self, owner: Any, where: tuple[np.ndarray, np.ndarray], rows: np.ndarray) -> None:
        self._rows[*where, : rows.shape[1]] = rows
        self._owners[where] = self._number(owner)

    def end(self, games: np.ndarray) -> None:
        """The episodes of the games that are flagged are over."""
        if self._rows.size:
            self._owners_until_now[:] = self._owners
            self._owners[games] = NOBODY

    def forget(self, owner: Any) -> None:
        self._numbers.pop(owner, None)

    def _number(self, owner: Any) -> int:
        if owner not in self._numbers:
            self._numbers[owner] = next(self._new_numbers)
        return self._numbers[owner]
