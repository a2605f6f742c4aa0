"""Positions of a Python or OpenSpiel game, as copies of it. Copying is the cost, so it is timed against replaying."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from arena.games import GameSpec
from arena.games.adapters.base import Adapter
from arena.games.adapters.copies import Copier
from arena.games.adapters.generators import Generators
from arena.games.adapters.open_spiel import OpenSpiel
from arena.games.stepping.moments import Moments
from arena.games.stepping.watchdog import blame, watchdog
from arena.search.positions import Leaves, Positions, is_a_plain_duel

MOST_REPLAYED = 8  # moves, to reach a node that has no copier


@dataclass(slots=True)
class _Node:
    """Its first child may play on in its `game`. Others then start from the nearest copier above, `distance` away."""

    parent: "_Node | None"
    action: int
    mover: int
    game: Adapter | None
    distance: int
    copier: Copier | None = None


@dataclass(slots=True)
class _Walker:
    game: Adapter
    mover: int
    earned: np.ndarray


class Copied(Positions):
    """A root is a `Position`, or a state of an OpenSpiel game."""

    most_states = 20_000

    def __init__(self, spec: GameSpec, timeout: float = 60) -> None:
        super().__init__(spec)
        self.timeout, self._moments = timeout, Moments(spec)
        self._starts = [space["starts"][0] for space in spec.layout.actions]
        self._rival = int((self.teams != self.teams[0]).argmax())
        self._generators: list[Generators] = []
        self._pulse = [0]  # counts moves, for the watchdog
        self._copier_seconds = self._move_seconds = np.inf  # the least seen, since noise only adds

    @contextmanager
    def borrowing(self, roots: Any, rng: np.random.Generator) -> Iterator[None]:
        games = [self._moments.position([root]).game for root in roots]
        with ExitStack() as stack:
            if isinstance(games[0], OpenSpiel):  # all of them share one generator
                games[0]._rng.seed(int(rng.integers(2**63)))
            elif self.spec.chance_in_play or len(roots) == 1:  # somebody's live game may use chance that we never saw
                self._generators = [stack.enter_context(Generators(game)) for game in games]
            for generators in self._generators:
                generators.reseed(int(rng.integers(2**31)))
            try:
                yield
            finally:
                self._generators = []

    def plant(self, roots: Any, nodes: int) -> Leaves:
        leaves, self.trees = self._blank(len(roots)), []
        copiers: dict[Adapter, Copier] = {}  # a world may be the root of several trees
        with self._blame():
            for row, root in enumerate(roots):
                game, views = self._moments.position([root])
                mover, copiers[game] = self._describe(views, leaves, row), copiers.get(game) or self._copier(game)
                self.trees.append({0: _Node(None, -1, mover, None, 0, copiers[game])})
        return leaves

    def graft(self, earlier: dict[int, _Node], kept: list[int]) -> None:
        """The first tree takes these nodes of an earlier one. The first of them is the same position as its root."""
        root, earlier[kept[0]].parent = self.trees[0][0], None
        earlier[kept[0]].copier, earlier[kept[0]].game = root.copier, None
        self.trees[0] = {new: earlier[old] for new, old in enumerate(kept)}

    def grow(self, moves: np.ndarray) -> Leaves:
        assert is_a_plain_duel(self.spec)  # in which only the last move pays
        leaves = self._blank(len(moves))
        with self._blame():
            for row, (tree, node, number, action) in enumerate(moves.tolist()):
                parent = self.trees[tree][number]
                walker = _Walker(self._copy(parent), parent.mover, self.earned[row])
                self._move(walker, action, leaves, row)
                distance = 1 if parent.copier else parent.distance + 1
                self.trees[tree][node] = _Node(parent, action, walker.mover, walker.game, distance)
        return leaves

    def restart(self, trees: np.ndarray, rng: np.random.Generator) -> None:
        self._walkers = []
        with self._blame():
            for tree in trees:
                root = self.trees[tree][0]
                if self._generators and root.copier and root.copier.clones:  # a clone may take its generators along
                    self._generators[tree].reseed(int(rng.integers(2**31)))
                self._walkers.append(_Walker(self._copy(root), root.mover, np.zeros(len(self.teams))))

    def advance(self, walkers: np.ndarray, actions: np.ndarray) -> Leaves:
        leaves = self._blank(len(walkers))
        with self._blame():
            for row, (number, action) in enumerate(zip(walkers.tolist(), actions.tolist(), strict=True)):
                self._move(self._walkers[number], action, leaves, row)
                self.earned[row] = self._walkers[number].earned
        return leaves

    def _copy(self, node: _Node) -> Adapter:
        """A game at this node that may be played on."""
        if node.game:
            game, node.game = node.game, None
            if node.distance < min(self._copier_seconds / self._move_seconds, MOST_REPLAYED):
                return game
            node.copier = self._copier(game)
        if node.copier:
            return node.copier.copy()
        assert node.parent
        game = self._copy(node.parent)
        game.step({node.parent.mover: node.action + self._starts[node.parent.mover]})
        return game

    def _copier(self, game: Adapter) -> Copier:
        began = time.perf_counter()
        copier = Copier(game)
        self._copier_seconds = min(self._copier_seconds, time.perf_counter() - began)
        return copier

    def _move(self, walker: _Walker, action: int, leaves: Leaves, row: int) -> None:
        began = time.perf_counter()
        self._pulse[0] += 1
        step = walker.game.step({walker.mover: action + self._starts[walker.mover]})
        for seat, reward in step.rewards.items():
            walker.earned[seat] += reward if isinstance(reward, float) else np.sum(reward)
        if step.views:
            self._move_seconds = min(self._move_seconds, time.perf_counter() - began + 1e-9)
            walker.mover = self._describe(step.views, leaves, row)
        else:
            leaves.result[row] = np.sign(walker.earned[0] - walker.earned[self._rival])

    def _describe(self, views: dict[int, tuple[Any, Any]], leaves: Leaves, row: int) -> int:
        ((mover, (observation, mask)),) = views.items()
        self.layout.write_observation(mover, observation, leaves.obs[row])
        self.layout.write_mask(mover, mask, leaves.mask[row])
        leaves.mover[row] = mover
        return mover

    @contextmanager
    def _blame(self) -> Iterator[None]:
        with blame(self.spec.env_id, in_search=True), watchdog(self.timeout, self._pulse):
            yield
