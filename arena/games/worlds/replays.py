"""Worlds from replays of the game that agree with the seat's own observations. It needs no help from the game."""

import itertools
import time
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from arena.games.adapters.base import Adapter
from arena.games.adapters.copies import Copier, Position
from arena.games.spec import GameSpec
from arena.games.worlds.base import Likely, Moment, Worlds, evenly, pick, play

MOST_KEPT = 160  # sets of particles, for later decisions
SECOND_EFFORT = 4  # when the particles have died out, and are sought again from the start
ENOUGH_MATCHES, ENOUGH_ALIKE = 48, 12  # the second, while all of them are one and the same world
MOST_TRIES, USUAL_TRIES, TRIES_AT_ONCE = 3000, 400, 24  # the second, once any has matched
LONGEST_WAIT = 200  # steps between two of a seat's decisions


class Observed(NamedTuple):
    """Something that the seat saw, and its own action since the one before, if it made one."""

    action: int | None
    seen: Any  # hashable


class Particles(NamedTuple):
    worlds: list[Any]
    weights: np.ndarray


def history_of(spec: GameSpec, moment: Moment) -> list[Observed]:
    """What the seat has seen at each of its turns, up to the present one."""
    views = [*(seen for seen, _ in moment.past), spec.layout.seen(moment.seat, moment.position.views[moment.seat])]
    return list(map(Observed, [None, *(action for _, action in moment.past)], views))


class ParticleFilter(Worlds):
    """Particles follow the seat's history one observation at a time, and those that disagree drop out.

    They are kept under the history that they agree with, so each decision goes on from the one before.
    """

    def __init__(self, spec: GameSpec, likely: Likely | None = None) -> None:
        super().__init__(spec, likely)
        self._kept: dict[int, Particles] = {}

    def history(self, moment: Moment) -> list[Observed]:
        return history_of(self.spec, moment)

    def follow(
        self, parents: Particles | None, moment: Moment, history: list[Observed], effort: int, rng: np.random.Generator
    ) -> Particles:
        """From particles that agree with all of this history but its end, or None at the start, to the next ones."""
        raise NotImplementedError

    def position(self, world: Any, moment: Moment) -> Position:
        return world

    def draw(self, moment: Moment, count: int, rng: np.random.Generator, deadline: float = np.inf) -> list[Position]:
        history, self._deadline = self.history(moment), deadline
        keys = list(itertools.accumulate(history, lambda key, observed: hash((key, observed)), initial=moment.seat))
        followed = max((number for number, key in enumerate(keys) if key in self._kept), default=0)
        particles = self._kept.pop(keys[followed], None)
        effort = 1
        while followed < len(history) and (not particles or particles.worlds):
            ahead = self.follow(particles, moment, history[: followed + 1], effort, rng)
            is_late = time.monotonic() > deadline
            if ahead.worlds or not is_late:
                particles, followed = ahead, followed + 1
            if is_late:
                break
            if not ahead.worlds and effort == 1:
                particles, followed, effort = None, 0, SECOND_EFFORT
        if not particles:
            return []
        self._kept[keys[followed]] = particles  # even if empty, or each later move would seek them again
        if len(self._kept) > MOST_KEPT:
            del self._kept[next(iter(self._kept))]
        if followed < len(history) or not particles.worlds:
            return []
        chosen = evenly(particles.weights, count, rng).tolist()
        positions = {index: self.position(particles.worlds[index], moment) for index in set(chosen)}
        return [positions[index] for index in chosen]


class Replayed(ParticleFilter):
    """Copies of a Python game are reset with other seeds. The seat makes its own moves again, and the rest play on."""

    def follow(
        self, parents: Particles | None, moment: Moment, history: list[Observed], effort: int, rng: np.random.Generator
    ) -> Particles:
        seat, latest = moment.seat, history[-1]
        spares: list[Adapter] = []  # games that disagreed, to be reset again
        copiers = [Copier(world.game) for world in (parents.worlds if parents else [moment.position])]
        found: dict[Hashable, list[Position]] = {}  # by what they hold
        for tried in range(0, effort * MOST_TRIES, TRIES_AT_ONCE):
            if parents:
                chosen = evenly(parents.weights, TRIES_AT_ONCE, rng).tolist()
                tries = [Position(copiers[index].copy(rng), parents.worlds[index].views) for index in chosen]
            else:
                spares += [copiers[0].copy() for _ in range(TRIES_AT_ONCE - len(spares))]
                tries = [Position(game, game.reset(int(rng.integers(2**31))).views) for game in spares]
            spares = []
            for world in self._to_its_next_turn(tries, seat, latest.action, rng):
                if seat in world.views and self.layout.seen(seat, world.views[seat]) == latest.seen:
                    found.setdefault(Copier(world.game).contents(), []).append(world)
                else:
                    spares.append(world.game)
            matches = sum(map(len, found.values()))
            if matches >= effort * (ENOUGH_ALIKE if len(found) == 1 else ENOUGH_MATCHES):
                break
            if (found and tried >= effort * USUAL_TRIES) or time.monotonic() > self._deadline:
                break
        counts = np.array([len(alike) for alike in found.values()], float)
        return Particles([alike[0] for alike in found.values()], counts)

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
