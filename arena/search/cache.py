"""A memory of frozen networks' answers. Each search retraces much of the one before, and asks them again.

All the networks of a process share one table, so that more players take no more memory.
"""

import itertools
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numba import njit

Answers = tuple[np.ndarray, np.ndarray]  # priors [leaf, action], and what the mover has still to gain [leaf]
Evaluate = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], Answers]  # of observations, masks, seats, labels
NUMBERS = 2**22  # that the table holds
PRIME = 0x100000001B3
_owners = itertools.count(1)


def cached(evaluate: Evaluate, num_actions: int) -> Evaluate:
    """`evaluate` must depend on each row alone. A row's hash picks its slot, and evicts what was there."""
    owner = next(_owners)

    def recall(obs: np.ndarray, masks: np.ndarray, seats: np.ndarray, labels: np.ndarray) -> Answers:
        keys, answers = _table(max(NUMBERS // (num_actions + 1), 1), num_actions)
        asked = _hashes(obs.view(np.uint8), masks, (owner << 36) + (labels << 12) + seats)
        slots = asked % len(keys)
        found, new = answers.take(slots, 0), np.flatnonzero(keys[slots] != asked)
        if len(new):
            found[new, :-1], found[new, -1] = evaluate(obs[new], masks[new], seats[new], labels[new])
            keys[slots[new]], answers[slots[new]] = asked[new], found[new]
        return found[:, :-1], found[:, -1]

    return recall


@lru_cache(maxsize=1)
def _table(size: int, num_actions: int) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros(size, np.int64), np.zeros((size, num_actions + 1), np.float32)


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
        hashes[row] = (bits ^ bits >> 32) * PRIME  # or its low bits, which pick the slot, would not know the owner
    return hashes
