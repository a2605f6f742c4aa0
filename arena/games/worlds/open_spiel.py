"""Worlds of any OpenSpiel game, unfolded from the start, step by step.

OpenSpiel's own resamplers are never called: several keep part of the truth, and some crash.
"""

import itertools
import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from arena.games.adapters.copies import Position
from arena.games.adapters.open_spiel import OpenSpiel
from arena.games.worlds.base import Moment, evenly
from arena.games.worlds.replays import LONGEST_WAIT, Observed, ParticleFilter, Particles

MOST_PARTICLES = 128
Branch = tuple[tuple[int, ...], float]  # an action for each mover, and its chance


class Unfolded(ParticleFilter):
    """The seat's observations are read along the true game. A step that it did not notice leaves none."""

    def history(self, moment: Moment) -> list[Observed]:
        game: Any = moment.position.game
        seat, state, left = moment.seat, game.new_state(), game.state.history()
        with _quietly():
            history = [Observed(None, _look(game, state, seat))]
            while left:
                count = state.num_players() if state.is_simultaneous_node() else 1
                moves, left = left[:count], left[count:]
                own = moves[seat % count] if _acts(state, seat) else None
                seen = _look(game, state := _after(state, moves), seat)
                if own is not None or seen != history[-1].seen:
                    history.append(Observed(own, seen))
        return history

    def position(self, world: Any, moment: Moment) -> Position:
        game: Any = moment.position.game
        return Position(game.at(world), game.views(world))

    def follow(
        self, parents: Particles | None, moment: Moment, history: list[Observed], effort: int, rng: np.random.Generator
    ) -> Particles:
        game: Any = moment.position.game
        if not parents:
            return Particles([game.new_state()], np.ones(1))
        seat, latest, most = moment.seat, history[-1], effort * MOST_PARTICLES
        # A step in which the seat does not move may show it nothing new.
        wanted = [latest.seen] if latest.action is not None else [latest.seen, history[-2].seen]
        arrived: list[tuple[Any, float]] = []
        with _quietly():
            for _ in range(LONGEST_WAIT):
                branches = self._branches(game, parents.worlds, seat, latest.action)
                children = _agreeing(game, parents, branches, seat, wanted, most, rng)
                arrived += [(state, weight) for state, weight, seen in children if seen == latest.seen]
                waiting = [(state, weight) for state, weight, seen in children if seen != latest.seen]
                if not waiting:
                    break
                parents = Particles(*resampled(waiting, most, rng))
        worlds, weights = resampled(arrived, most, rng)
        return Particles(worlds, weights / max(weights.sum(), 1e-300))

    def _branches(self, game: OpenSpiel, states: list[Any], seat: int, own: int | None) -> list[list[Branch]]:
        others = [
            (index, mover)
            for index, state in enumerate(states)
            for mover in range(state.num_players())
            if mover != seat and _acts(state, mover)
        ]
        rows = self.chances([(mover, game.look(states[index], mover)) for index, mover in others])
        chances = dict(zip(others, rows, strict=True))

        def choices(index: int, mover: int) -> list[tuple[int, float]]:
            if mover < 0:
                return states[index].chance_outcomes()
            if (index, mover) not in chances:  # the seat itself, or one that sits a joint move out
                return [(own or 0 if mover == seat else 0, 1.0)]
            return [(move, chances[index, mover][move]) for move in states[index].legal_actions(mover)]

        branches = []
        for index, state in enumerate(states):
            movers = range(state.num_players()) if state.is_simultaneous_node() else [state.current_player()]
            joint = itertools.product(*(choices(index, mover) for mover in movers))
            branches.append([(moves, float(np.prod(odds))) for moves, odds in (zip(*one) for one in joint)])  # noqa: B905
        return branches


def resampled(weighted: list[tuple[Any, float]], most: int, rng: np.random.Generator) -> tuple[list[Any], np.ndarray]:
    """At most so many, none of them twice, with weights that are right on average (Fearnhead and Clifford, 2003)."""
    things, weights = [thing for thing, _ in weighted], np.array([weight for _, weight in weighted], float)
    if len(things) <= most:
        return things, weights
    order = np.argsort(-weights, kind="stable")
    shares = weights[order][::-1].cumsum()[::-1][:most] / np.arange(most, 0, -1)  # of those from each one on
    heavy = int(np.argmax(np.r_[weights[order[: most - 1]] < shares[:-1], True]))
    light = order[heavy:][evenly(weights[order[heavy:]], most - heavy, rng)]
    kept = [things[index] for index in (*order[:heavy], *light)]
    return kept, np.r_[weights[order[:heavy]], np.full(most - heavy, shares[heavy])]


def _agreeing(
    game: OpenSpiel,
    particles: Particles,
    branches: list[list[Branch]],
    seat: int,
    wanted: list[Hashable],
    most: int,
    rng: np.random.Generator,
) -> list[tuple[Any, float, Hashable]]:
    """The particles' children that show the seat what is wanted, each with its weight and what it shows."""

    def tried(parent: int, moves: tuple[int, ...], weight: float) -> list[tuple[Any, float, Hashable]]:
        child = _after(particles.worlds[parent], moves)
        seen = None if child.is_terminal() else _look(game, child, seat)
        return [(child, weight, seen)] if seen in wanted else []

    fitting: list[tuple[int, ...]] = []
    for first, own in enumerate(branches):
        if fitting := [moves for moves, _ in own if tried(first, moves, 0)]:
            break
    else:
        return []
    is_public = len(fitting) == 1 < len(own)  # then it is the same move in every world, and no other need be tried
    pairs = [
        ((parent, moves), particles.weights[parent] * chance)
        for parent in range(first, len(branches))
        for moves, chance in branches[parent]
        if moves in fitting or not (is_public or parent == first)
    ]
    chosen, weights = resampled(pairs, most * (1 if len(fitting) == len(own) else 4), rng)
    return [child for pair, weight in zip(chosen, weights, strict=True) for child in tried(pair[0], pair[1], weight)]


def _acts(state: Any, seat: int) -> bool:
    return state.current_player() == seat or (state.is_simultaneous_node() and bool(state.legal_actions(seat)))


def _after(state: Any, moves: Sequence[int]) -> Any:
    if not state.is_simultaneous_node():
        return state.child(moves[0])
    (child := state.clone()).apply_actions(list(moves))
    return child


def _look(game: OpenSpiel, state: Any, seat: int) -> Hashable:
    legal = tuple(state.legal_actions(seat)) if _acts(state, seat) else None
    try:
        return game.tensor(state, seat).tobytes(), legal
    except RuntimeError:  # some games show nothing while they deal
        return b"", legal


@contextmanager
def _quietly() -> Iterator[None]:
    """OpenSpiel prints each error that it raises."""
    kept = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
