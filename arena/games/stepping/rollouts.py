"""Plain UCT on copies of a game, or of worlds where it hides things. It runs beside the game, and needs no torch."""

import math
import random
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from arena.games.adapters.base import Adapter
from arena.games.adapters.copies import Copier, is_open
from arena.games.adapters.open_spiel import OpenSpiel
from arena.games.spec import GameSpec
from arena.games.worlds.base import Moment, fresh_chance, play
from arena.games.worlds.sources import Determinizer

LONGEST_ROLLOUT = 10  # in typical episodes
MOST_WORLDS = 64


@dataclass(slots=True)
class _Node:
    """It stands for a line of moves, whatever chance did along it."""

    mover: int  # who chose the move that leads here
    visits: int = 0
    total: float = 0.0  # of results for that seat
    ends: bool = False  # the move always ends the game alike, so its value is exact
    children: dict[Any, "_Node"] = field(default_factory=dict)  # by mover and action, and by joint move


class PlainSearch:
    """Each simulation starts from one of the worlds. Seats that move at once each choose by their own counts."""

    def __init__(self, spec: GameSpec, pulse: Any = None) -> None:
        self.spec, self._pulse = spec, [0] if pulse is None else pulse
        self._determinizer = Determinizer(spec, "mcts:N moves at random", insists=True)
        self._rivals = np.not_equal.outer(spec.teams, spec.teams)
        self._is_certain = is_open(spec) and spec.turn_based and not spec.chance

    def move(self, moment: Moment, earned: np.ndarray, simulations: int, exploration: float, seed: int) -> int:
        """The seat's best action, counted from 0. `earned` is each seat's return so far. The game is not changed."""
        rng, draws, root, seat = random.Random(seed), np.random.default_rng(seed), _Node(-1), moment.seat
        legal = legal_actions(self.spec, seat, moment.position.views[seat])
        with fresh_chance(moment.position.game, draws):
            worlds = self._determinizer.draw(moment, min(simulations, MOST_WORLDS), draws) if legal[1:] else []
            copiers = {game: Copier(game) for game in {world.game for world in worlds}}
            for number in range(simulations if worlds else 0):
                self._pulse[0] += 1
                game, views = worlds[number % len(worlds)]
                game = copiers[game].copy(draws if self.spec.chance else None)
                path, returns = self._simulate(game, views, root, exploration, rng)
                results = self._results(returns + earned)
                for node in path:
                    node.visits, node.total = node.visits + 1, node.total + results[node.mover]
        merits = {move: _merit(root.children[seat, move]) for move in legal if (seat, move) in root.children}
        return max(merits, key=merits.__getitem__) if merits else rng.choice(legal)

    def _results(self, returns: np.ndarray) -> np.ndarray:
        """1 for a seat that has more than all its rivals, and -1 for one that has less than some; or else returns."""
        if self.spec.competitive and (is_open(self.spec) or not self.spec.stakes_vary):
            return np.sign(returns - np.where(self._rivals, returns, -np.inf).max(1))
        return returns / self.spec.return_spread

    def _simulate(
        self, game: Adapter, views: dict[int, Any], root: _Node, exploration: float, rng: random.Random
    ) -> tuple[list[_Node], np.ndarray]:
        """Descend, add one node, and play on at random. Returns the nodes that were passed, and each seat's rewards."""
        spec, path, in_tree = self.spec, [root], True
        returns = np.zeros(spec.num_seats)
        for _ in range(LONGEST_ROLLOUT * spec.typical_length):
            if not views:
                break
            if not in_tree and isinstance(game, OpenSpiel) and game.turn_based:
                return path, returns + game.random_playout()
            node, legal = path[-1], {mover: legal_actions(spec, mover, view) for mover, view in views.items()}
            moves = {
                mover: _choose(node, mover, own, exploration, rng) if in_tree else rng.choice(own)
                for mover, own in legal.items()
            }
            step = play(spec, game, moves)
            for seat, reward in step.rewards.items():
                returns[seat] += np.sum(reward)
            views = step.views
            if in_tree:
                path += [node.children[move] for move in moves.items()]
                if len(moves) > 1:
                    path.append(node.children.setdefault(tuple(moves.items()), _Node(-1)))
                path[-1].ends, in_tree = self._is_certain and not views, path[-1].visits > 0
        return path, returns


def legal_actions(spec: GameSpec, seat: int, view: Any) -> list[int]:
    mask = view and view[1]
    return list(range(spec.layout.actions[seat]["counts"][0])) if mask is None else np.flatnonzero(mask).tolist()


def _choose(node: _Node, mover: int, legal: list[int], exploration: float, rng: random.Random) -> int:
    if untried := [action for action in legal if (mover, action) not in node.children]:
        node.children[mover, action := rng.choice(untried)] = _Node(mover)
        return action
    reach = exploration * math.sqrt(math.log(node.visits))

    def bound(action: int) -> float:
        child = node.children[mover, action]
        return child.total / child.visits + (0 if child.ends else reach / math.sqrt(child.visits))

    return max(legal, key=bound)


def _merit(node: _Node) -> tuple[float, int, float]:
    """A move that wins at once comes first, then the most visited."""
    return np.sign(node.total) * node.ends, node.visits, node.total
