"""Keeping some of the episodes that a batch plays: a fair sample, and one of each way in which they end."""

import itertools
import time
from collections import Counter, deque
from typing import NamedTuple

import numpy as np

from arena.games.stepping.batch import Games

MOST_SEATS, LONGEST, MOST_USUAL = 1024, 2000, 200  # seats of a batch that are watched; steps; episodes


class Recorded(NamedTuple):
    opening: list[int]  # the random moves that came first
    steps: list[list[np.ndarray]]  # each by seat: who acted, the actions, the rewards, and whose episode ended


class Recordings:
    """Fed by any number of batches. About `share` of their steps go into the sample."""

    def __init__(self, share: float) -> None:
        self._share, self._credit, self._longest = share, 0.0, 0
        self.seconds = 0.0  # that recording has taken
        self._usual: deque[Recorded] = deque(maxlen=MOST_USUAL)
        self._by_kind: dict[int, Recorded] = {}
        self._times_met: Counter[int] = Counter()
        self.has_news = False  # an episode has ended in a new way since they were last taken

    def take(self) -> tuple[list[Recorded], list[Recorded]]:
        """Since the last call: one episode of each kind, from the rarest and shortest; and the sample."""
        rare = sorted(self._by_kind.items(), key=lambda one: self._times_met[one[0]] * len(one[1].steps))
        self._by_kind = {}
        self.has_news = False
        return [episode for _, episode in rare], [self._usual.pop() for _ in range(len(self._usual))]

    def watch(self, games: Games) -> None:
        """From the batch's last reset on."""
        rows = slice(max(MOST_SEATS // games.spec.num_seats, 1))
        steps: deque[list[np.ndarray]] = deque(maxlen=LONGEST)
        openings = games.openings[rows].copy()

        def recorded(game: int) -> Recorded:
            own = [[array[game].copy() for array in step] for step in itertools.islice(steps, games.lengths[game])]
            return Recorded([move for move in openings[game].tolist() if move >= 0], own[::-1])

        def note(acted: np.ndarray) -> None:
            began = time.perf_counter()
            ended = games.terminated[rows] | games.truncated[rows]
            rewards = games.rewards[rows].astype(float) / games.spec.reward_gain
            steps.appendleft([acted[rows], games.actions[rows].copy(), rewards, ended])
            self._credit += self._share * len(ended)
            (done,) = games.done[rows].nonzero()
            if len(whole := done[games.lengths[done] <= LONGEST]):
                lengths = games.lengths[whole] + (openings[whole] >= 0).sum(1)
                kinds = _kinds(lengths, rewards[whole])
                # It may have reached a part of the game that no other has.
                if lengths.max() > max(1.05 * self._longest, 1.5 * games.spec.typical_length):
                    self._longest = int(lengths.max())
                    kinds[lengths.argmax()] = -self._longest
                self.has_news |= not self._times_met.keys() >= set(kinds)
                self._times_met.update(kinds)
                newest = dict(zip(kinds, whole, strict=True))
                self._by_kind |= {kind: recorded(newest[kind]) for kind in newest.keys() - self._by_kind.keys()}
                for game in itertools.takewhile(lambda _: self._credit > 0, whole):
                    self._usual.append(recorded(game))
                    self._credit -= games.lengths[game]
            openings[done] = games.openings[done]
            self.seconds += time.perf_counter() - began

        games.watcher = note


def _kinds(lengths: np.ndarray, last_rewards: np.ndarray) -> list[int]:
    """Equal for episodes of about one length, whose ends paid as many seats and fined as many."""
    paid, fined = (np.minimum(seats.sum(1), 3) for seats in (last_rewards > 0, last_rewards < 0))
    return (16 * (3 * np.log2(lengths)).astype(int) + 4 * paid + fined).tolist()
