"""A memory of a frozen network's answers. Each search retraces much of the one before, and asks them again."""

from collections.abc import Callable

import numpy as np
from numba import njit

Answers = tuple[np.ndarray, np.ndarray]  # priors [leaf, action], and values for the mover [leaf]
Evaluate = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], Answers]  # of observations, masks, seats, labels
NUMBERS = 2**22  # that a cache holds
PRIME = 0x100000001B3


def cached(evaluate: Evaluate, num_actions: int) -> Evaluate:
    """`evaluate` must depend on each row alone. A row's hash picks its slot, and evicts what was there."""
    size = NUMBERS // (num_actions + 1)
    keys, answers = np.zeros(size, np.int64), np.zeros((size, num_actions + 1), np.float32)

    def recall(obs: np.ndarray, masks: np.ndarray, seats: np.ndarray, labels: np.ndarray) -> Answers:
        asked = _hashes(obs.view(np.uint8), masks, 2 * labels + seats)
        slots = asked % size
        found, new = answers.take(slots, 0), np.flatnonzero(keys[slots] != asked)
        if len(new):
            found[new, :-1], found[new, -1] = evaluate(obs[new], masks[new], seats[new], labels[new])
            keys[slots[new]], answers[slots[new]] = asked[new], found[new]
        return found[:, :-1], found[:, -1]

    return recall


@njit(cache=True)
def _hashes(obs: np.ndarray, masks: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """64 bits for each row, by FNV-1a."""
    hashes = np.empty(len(obs), np.int64)
    for row in range(len(obs)):
        bits = (-0x340D631B7BDDDCDB ^ numbers[row]) * PRIME
        for byte in obs[row]:
            bits = (bits ^ byte) * PRIME
        for legal in masks[row]:
            bits = (bits ^ legal) * PRIME
        hashes[row] = bits
    return hashes
