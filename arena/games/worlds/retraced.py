"""Worlds of a game that was only guessed to hide nothing.

The game is played again from a start of its own, by whatever moves show the seat what it has seen. If the guess is
right, that is the true position. If it is wrong, the secret in it is a made-up one, however late or rare.
"""

import heapq
import itertools
import time
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from arena.games.adapters.copies import Copier, Position
from arena.games.spec import GameSpec
from arena.games.worlds.base import Moment, Worlds, after_move, legal_moves, new_game
from arena.games.worlds.replays import history_of

MOST_TRIES, TRIES_WHEN_LOST = 6000, 300  # moves, to get to one of the seat's turns; where the last was not found
MOST_KEPT, TELLING_VIEWS = 4096, 32  # worlds for later turns, and how many of the observations before one name it


class Retraced(Worlds):
    def __init__(self, spec: GameSpec) -> None:
        super().__init__(spec)
        self._kept: OrderedDict[int, tuple[Position | None, bool]] = OrderedDict()  # the latest, and if it fitted

    def draw(self, moment: Moment, count: int, rng: np.random.Generator, deadline: float = np.inf) -> list[Position]:
        seat, copier = moment.seat, Copier(moment.position.game)
        past = *self._past_in_the_opening(moment, copier, rng), *moment.past
        history = history_of(self.spec, moment._replace(past=past))

        def key(number: int) -> int:
            return hash((seat, *history[max(number - TELLING_VIEWS, 0) : number + 1]))

        # The present turn is always sought afresh, or a made-up secret would be the same in every game.
        known = next((number for number in reversed(range(len(past))) if key(number) in self._kept), -1)
        latest, fitted = self._kept[key(known)] if known >= 0 else (None, True)
        for number in range(known + 1, len(history)):
            action, seen = history[number]
            seek = partial(self._seek, seat, seen, rng, MOST_TRIES if fitted else TRIES_WHEN_LOST, deadline)
            found = None
            if not latest:
                found = seek([_start(copier, rng)], moves_itself=False)
            elif action in legal_moves(self.spec, latest):
                found = seek(self._after(latest, Copier(latest.game), [action], rng), moves_itself=False)
            # A program may have played other moves than the policy's, or another game.
            found = found or seek([*filter(None, [latest]), _start(copier, rng)], moves_itself=True)
            self._kept[key(number)] = latest, fitted = found or latest, bool(found)
            self._kept.move_to_end(key(number))
            if len(self._kept) > MOST_KEPT:
                self._kept.popitem(last=False)
        return [latest] * count if latest and fitted else []

    def _past_in_the_opening(self, moment: Moment, copier: Copier, rng: np.random.Generator) -> list[tuple[bytes, int]]:
        """The seat's own share of a match's random moves."""
        past, world = [], _start(copier, rng) if moment.opening else None
        for move in moment.opening:
            if not (world and move in legal_moves(self.spec, world)):
                break
            if moment.seat in world.views:
                past.append((self.layout.seen(moment.seat, world.views[moment.seat]), move))
            world = after_move(self.spec, world, move)
        return past

    def _seek(
        self,
        seat: int,
        seen: bytes,
        rng: np.random.Generator,
        most: int,
        deadline: float,
        worlds: Iterable[Position],
        moves_itself: bool,
    ) -> Position | None:
        """A world that shows the seat this, from these.

        Play goes on from the one that looks most like it, which rebuilds a board of placed pieces from far away, and
        from the earliest in turn, since looks mislead where pieces move.
        """
        wanted = np.frombuffer(seen, self.layout.dtype, self.layout.observation_size).astype(float)
        nearest: list[tuple[float, float, Position]] = []
        earliest: deque[Position] = deque()
        tries, met = 0, set()
        for turn in itertools.count():
            for world in worlds:
                view, tries = world.views.get(seat), tries + 1
                if view and self.layout.seen(seat, view) == seen:
                    return world
                if world.views and (moves_itself or not view):
                    shown = view[0] if view else world.game.observe(seat)
                    row = wanted if shown is None else self.layout.rows([(seat, (shown, None))])[0][0]
                    heapq.heappush(nearest, (np.abs(row - wanted).sum(), rng.random(), world))
                    earliest.append(world)
            if not (nearest and earliest) or tries > most or time.monotonic() > deadline:
                break
            parent = earliest.popleft() if turn % 2 else heapq.heappop(nearest)[2]
            copier = Copier(parent.game)
            contents = copier.contents()
            moves = [] if contents in met else rng.permutation(legal_moves(self.spec, parent)).tolist()
            met.add(contents)
            worlds = self._after(parent, copier, moves, rng)
        return None

    def _after(self, world: Position, copier: Copier, moves: list[int], rng: np.random.Generator) -> Iterator[Position]:
        """Each is made only when it is asked for, since the one before may be the one that is sought."""
        return (after_move(self.spec, Position(copier.copy(rng), world.views), move) for move in moves)


def _start(copier: Copier, rng: np.random.Generator) -> Position:
    return new_game(copier, int(rng.integers(2**31)))
