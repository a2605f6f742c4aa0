"""Worlds from replays of the game that agree with the seat's own observations. It needs no help from the game."""

import itertools
import time
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from arena.games.adapters.base import Adapter
from arena.games.adapters.copies import Mould, Position
from arena.games.spec import GameSpec
from arena.games.worlds.base import Likely, Moment, Worlds, evenly, fresh_copy, pick, play

MOST_CROWDS = 160  # that are kept for later decisions
SECOND_EFFORT = 4  # when a crowd has died out, and is sought again from the start
ENOUGH_MATCHES, ENOUGH_ALIKE = 48, 12  # the second, while all of them are one and the same world
MOST_TRIES, USUAL_TRIES, TRIES_AT_ONCE = 3000, 400, 24  # the second, once any has matched
LONGEST_WAIT = 200  # steps between two of a seat's decisions


class Sign(NamedTuple):
    """Something that the seat saw, and its own action since the sign before, if it made one."""

    action: int | None
    seen: Hashable


class Crowd(NamedTuple):
    worlds: list[Any]
    weights: np.ndarray


class Filtered(Worlds):
    """A particle filter. A crowd of worlds follows the seat's signs one at a time, and those that disagree drop out.

    Crowds are kept under the signs that they agree with, so each decision goes on from the one before.
    """

    def __init__(self, spec: GameSpec, likely: Likely | None = None) -> None:
        super().__init__(spec, likely)
        self._crowds: dict[int, Crowd] = {}

    def signs(self, moment: Moment) -> list[Sign]:
        raise NotImplementedError

    def follow(
        self, crowd: Crowd | None, moment: Moment, signs: Sequence[Sign], effort: int, rng: np.random.Generator
    ) -> Crowd:
        """From the crowd that agrees with all of these signs but the last, or None at the start, to the next."""
        raise NotImplementedError

    def position(self, world: Any, moment: Moment) -> Position:
        return world

    def draw(self, moment: Moment, count: int, rng: np.random.Generator, deadline: float = np.inf) -> list[Position]:
        signs, self._deadline = self.signs(moment), deadline
        keys = list(itertools.accumulate(signs, lambda key, sign: hash((key, sign)), initial=moment.seat))
        followed = max((number for number, key in enumerate(keys) if key in self._crowds), default=0)
        crowd = self._crowds.pop(keys[followed], None)
        effort = 1
        while followed < len(signs) and (not crowd or crowd.worlds):
            ahead = self.follow(crowd, moment, signs[: followed + 1], effort, rng)
            is_late = time.monotonic() > deadline
            if ahead.worlds or not is_late:
                crowd, followed = ahead, followed + 1
            if is_late:
                break
            if not ahead.worlds and effort == 1:
                crowd, followed, effort = None, 0, SECOND_EFFORT
        if not crowd:
            return []
        self._crowds[keys[followed]] = crowd  # even an empty one, or each later move would seek it again
        if len(self._crowds) > MOST_CROWDS:
            del self._crowds[next(iter(self._crowds))]
        if followed < len(signs) or not crowd.worlds:
            return []
        chosen = evenly(crowd.weights, count, rng).tolist()
        positions = {index: self.position(crowd.worlds[index], moment) for index in set(chosen)}
        return [positions[index] for index in chosen]


class Replayed(Filtered):
    """Copies of a Python game are reset with other seeds. The seat makes its own moves again, and the rest play on."""

    def signs(self, moment: Moment) -> list[Sign]:
        views = [*(seen for seen, _ in moment.past), self.layout.seen(moment.seat, moment.position.views[moment.seat])]
        return list(map(Sign, [None, *(action for _, action in moment.past)], views))

    def follow(
        self, crowd: Crowd | None, moment: Moment, signs: Sequence[Sign], effort: int, rng: np.random.Generator
    ) -> Crowd:
        seat, sign = moment.seat, signs[-1]
        spares: list[Adapter] = []  # games that disagreed, to be reset again
        moulds = [Mould(world.game) for world in (crowd.worlds if crowd else [moment.position])]
        found: dict[Hashable, list[Position]] = {}  # by what they hold
        for tried in range(0, effort * MOST_TRIES, TRIES_AT_ONCE):
            if crowd:
                parents = evenly(crowd.weights, TRIES_AT_ONCE, rng).tolist()
                tries = [Position(fresh_copy(moulds[index], rng), crowd.worlds[index].views) for index in parents]
            else:
                spares += [moulds[0].cast() for _ in range(TRIES_AT_ONCE - len(spares))]
                tries = [Position(game, game.reset(int(rng.integers(2**31))).views) for game in spares]
            spares = []
            for world in self._to_its_next_turn(tries, seat, sign.action, rng):
                if seat in world.views and self.layout.seen(seat, world.views[seat]) == sign.seen:
                    found.setdefault(Mould(world.game).contents(), []).append(world)
                else:
                    spares.append(world.game)
            matches = sum(map(len, found.values()))
            if matches >= effort * (ENOUGH_ALIKE if len(found) == 1 else ENOUGH_MATCHES):
                break
            if (found and tried >= effort * USUAL_TRIES) or time.monotonic() > self._deadline:
                break
        return Crowd([alike[0] for alike in found.values()], np.array([len(alike) for alike in found.values()], float))

    def _to_its_next_turn(
        self, worlds: list[Position], seat: int, action: int | None, rng: np.random.Generator
    ) -> list[Position]:
        """They move in step, so that one call of the network serves them all."""
        for step in range(LONGEST_WAIT):
            acts = not step and action is not None
            going = [index for index, (_, views) in enumerate(worlds) if views and (acts or seat not in views)]
            if not going:
                break
            others = [(index, mover) for index in going for mover in worlds[index].views if mover != seat]
            chances = self.chances([(mover, worlds[index].views[mover]) for index, mover in others])
            moves = dict(zip(others, pick(chances, rng.random(len(others))).tolist(), strict=True))
            for index in going:
                game, views = worlds[index]
                joint = {mover: moves.get((index, mover), action or 0) for mover in views}
                worlds[index] = Position(game, play(self.spec, game, joint).views)
        return worlds
