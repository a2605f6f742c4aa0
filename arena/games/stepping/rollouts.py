"""Plain UCT on copies of a Python game. It runs in the process that holds the game, and so needs no torch."""

import math
import random
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from arena.games.adapters.base import Adapter
from arena.games.adapters.copies import Mould
from arena.games.adapters.generators import Generators
from arena.games.spec import GameSpec
from arena.games.stepping.slot import Slot

LONGEST_ROLLOUT = 10  # in typical episodes


@dataclass(slots=True)
class _Node:
    """It stands for a line of moves, whatever chance did along it."""

    mover: int  # who chose the move that leads here
    visits: int = 0
    total: float = 0.0  # of results for that seat
    ends: bool = False  # the move always ends the game alike, so its value is exact
    children: dict[tuple[int, int], "_Node"] = field(default_factory=dict)  # by mover and action


def search(slot: Slot, spec: GameSpec, earned: np.ndarray, simulations: int, exploration: float, seed: int) -> int:
    """The mover's best action, counted from 0. `earned` is each seat's return so far. The game is not changed."""
    rng, root, mould = random.Random(seed), _Node(-1), Mould(slot.game)
    rivals = np.not_equal.outer(spec.teams, spec.teams)
    with Generators(slot.game) as generators:
        for number in range(simulations):
            slot.pulse[0] += 1
            if not number or (spec.chance and mould.clones):  # a clone may take its generators along
                generators.reseed(rng.getrandbits(32))
            path, returns = _simulate(spec, mould.cast(), slot.views, root, exploration, rng)
            returns += earned
            # 1 for a seat that has more than all its rivals, and -1 for one that has less than some.
            results = np.sign(returns - np.where(rivals, returns, -np.inf).max(1))
            for node in path:
                node.visits, node.total = node.visits + 1, node.total + results[node.mover]
    return max(root.children, key=lambda move: _merit(root.children[move]))[1]


def _simulate(
    spec: GameSpec, game: Adapter, views: dict[int, Any], root: _Node, exploration: float, rng: random.Random
) -> tuple[list[_Node], np.ndarray]:
    """Descend, add one node, and play on at random. Returns the nodes that were passed, and each seat's rewards."""
    returns, path, in_tree = np.zeros(spec.num_seats), [root], True
    for _ in range(LONGEST_ROLLOUT * spec.typical_length):
        if not views:
            break
        ((mover, (_, mask)),) = views.items()
        legal = _legal(spec, mover, mask)
        action = _choose(path[-1], mover, legal, exploration, rng) if in_tree else rng.choice(legal)
        step = game.step({mover: action + spec.layout.actions[mover]["starts"][0]})
        for seat, reward in step.rewards.items():
            returns[seat] += np.sum(reward)
        views = step.views
        if in_tree:
            path.append(path[-1].children[mover, action])
            path[-1].ends, in_tree = not (views or spec.chance), path[-1].visits > 0
    return path, returns


def _legal(spec: GameSpec, seat: int, mask: Any) -> list[int]:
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
