"""Worlds of a game that was only guessed to hide nothing.

The game is played again from a start of its own, by whatever moves show the seat what it has seen. If the guess is
right, that is the true position. If it is wrong, the secret in it is a made-up one, however late or rare.
"""

import heapq
import time
from collections import OrderedDict
from typing import Any, cast

import numpy as np

from arena.games.adapters.copies import Mould, Position
from arena.games.spec import GameSpec
from arena.games.worlds.base import Moment, Worlds, fresh_copy, play
from arena.games.worlds.replays import Sign

MOST_TRIES = 5000  # moves, to get from one of the seat's turns to its next
MOST_KEPT, TELLING_SIGNS = 4096, 32  # worlds for later turns, and how many of the signs before one name it


class Retraced(Worlds):
    def __init__(self, spec: GameSpec) -> None:
        super().__init__(spec)
        self._kept: OrderedDict[int, Position | None] = OrderedDict()

    def draw(self, moment: Moment, count: int, rng: np.random.Generator, deadline: float = np.inf) -> list[Position]:
        seat, mould = moment.seat, Mould(moment.position.game)
        past = [*self._past_in_the_opening(moment, mould, rng), *moment.past]
        views = [*(seen for seen, _ in past), self.layout.seen(seat, moment.position.views[seat])]
        signs = list(map(Sign, [None, *(action for _, action in past)], views))

        def key(number: int) -> int:
            return hash((seat, *signs[max(number - TELLING_SIGNS, 0) : number + 1]))

        # The present turn is always sought afresh, or a made-up secret would be the same in every game.
        known = next((number for number in reversed(range(len(past))) if key(number) in self._kept), -1)
        latest = found = self._kept[key(known)] if known >= 0 else None
        for number in range(known + 1, len(signs)):
            found = self._seek(signs[number], seat, latest, mould, rng, deadline)
            self._kept[key(number)] = latest = found or latest
            self._kept.move_to_end(key(number))
            if len(self._kept) > MOST_KEPT:
                self._kept.popitem(last=False)
        return [found] * count if found else []

    def _past_in_the_opening(self, moment: Moment, mould: Mould, rng: np.random.Generator) -> list[tuple[bytes, int]]:
        """The seat's own share of a match's random moves."""
        past, world = [], _start(mould, rng) if moment.opening else None
        for move in moment.opening:
            if not (world and move in self._legal(world)):
                break
            if moment.seat in world.views:
                past.append((self.layout.seen(moment.seat, world.views[moment.seat]), move))
            world = Position(world.game, play(self.spec, world.game, dict.fromkeys(world.views, move)).views)
        return past

    def _seek(
        self, sign: Sign, seat: int, latest: Position | None, mould: Mould, rng: np.random.Generator, deadline: float
    ) -> Position | None:
        """Best first, by how near a world looks to the sign: from the seat's last move, and else from before that or
        from the start, since a program may have played other moves, or another game."""
        wanted = np.frombuffer(cast(bytes, sign.seen), self.layout.dtype, self.layout.observation_size).astype(float)
        waiting: list[tuple[float, int, float, Position]] = []

        def fits(world: Position, depth: int) -> bool:
            view = world.views.get(seat)
            if view and self.layout.seen(seat, view) == sign.seen:
                return True
            if world.views:
                shown = view[0] if view else world.game.observe(seat)
                row = wanted if shown is None else self.layout.rows([(seat, (shown, None))])[0][0]
                heapq.heappush(waiting, (np.abs(row - wanted).sum(), depth, rng.random(), world))
            return False

        def children(parent: Position, mould: Mould, moves: list[Any], depth: int) -> Position | None:
            for move in moves:
                game = fresh_copy(mould, rng)
                if fits(child := Position(game, play(self.spec, game, dict.fromkeys(parent.views, move)).views), depth):
                    return child
            return None

        own_move = [sign.action] if latest and seat in latest.views and sign.action in self._legal(latest) else []
        if latest and (found := children(latest, Mould(latest.game), own_move, 0)):
            return found
        tries, expanded, has_widened = 0, set(), False
        while tries < MOST_TRIES and time.monotonic() < deadline:
            if not has_widened and (tries or not waiting):  # the usual case needs one look at the replies
                has_widened = True
                for world in filter(None, (latest, _start(mould, rng))):
                    if fits(world, 0):
                        return world
            if not waiting:
                break
            _, depth, _, parent = heapq.heappop(waiting)
            if (contents := (own := Mould(parent.game)).contents()) not in expanded:
                expanded.add(contents)
                tries += len(moves := rng.permutation(self._legal(parent)).tolist())
                if found := children(parent, own, moves, depth + 1):
                    return found
        return None

    def _legal(self, world: Position) -> list[int]:
        return np.flatnonzero(self.layout.rows(list(world.views.items()))[1]).tolist()


def _start(mould: Mould, rng: np.random.Generator) -> Position:
    game = mould.cast()
    return Position(game, game.reset(int(rng.integers(2**31))).views)
