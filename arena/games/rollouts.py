"""Plain UCT on copies of a Python game. It runs in the process that holds the game, and so needs no torch."""

import math
import random
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from arena.games.adapters import Step
from arena.games.copies import copy_of
from arena.games.slot import Slot
from arena.games.spec import GameSpec

LONGEST_ROLLOUT = 10  # in typical episodes


@dataclass(slots=True)
class _Node:
    mover: int  # who chose the move that leads here
    visits: int = 0
    total: float = 0.0  # of results for that seat
    ends: bool = False  # the move ends the game, so its value is exact
    untried: list[int] | None = None
    children: dict[int, "_Node"] = field(default_factory=dict)


def search(slot: Slot, spec: GameSpec, earned: np.ndarray, simulations: int, exploration: float, seed: int) -> int:
    """The mover's best action, counted from 0. `earned` is each seat's return so far. The game is not changed."""
    rng, root = random.Random(seed), _Node(-1)
    rivals = np.not_equal.outer(spec.teams, spec.teams)
    for _ in range(simulations):
        slot.pulse[0] += 1
        game, views, returns, path = copy_of(slot.game), slot.views, earned.copy(), [root]
        in_tree = True
        for _ in range(LONGEST_ROLLOUT * spec.typical_length):
            if not views:
                break
            ((mover, (_, mask)),) = views.items()
            legal = _legal(spec, mover, mask)
            action = _choose(path[-1], mover, legal, exploration, rng) if in_tree else rng.choice(legal)
            step: Step = game.step({mover: action + spec.layout.actions[mover]["starts"][0]})
            for seat, reward in step.rewards.items():
                returns[seat] += np.sum(reward)
            views = step.views
            if in_tree:
                path.append(path[-1].children[action])
                path[-1].ends, in_tree = not views, path[-1].visits > 0
        # 1 for a seat that has more than all its rivals, and -1 for one that has less than some.
        results = np.sign(returns - np.where(rivals, returns, -np.inf).max(1))
        for node in path:
            node.visits, node.total = node.visits + 1, node.total + results[node.mover]
    return max(root.children, key=lambda action: _merit(root.children[action]))


def _legal(spec: GameSpec, seat: int, mask: Any) -> list[int]:
    return list(range(spec.layout.actions[seat]["counts"][0])) if mask is None else np.flatnonzero(mask).tolist()


def _choose(node: _Node, mover: int, legal: list[int], exploration: float, rng: random.Random) -> int:
    if node.untried is None:
        node.untried = rng.sample(legal, len(legal))
    if node.untried:
        node.children[action := node.untried.pop()] = _Node(mover)
        return action
    reach = exploration * math.sqrt(math.log(node.visits))

    def bound(action: int) -> float:
        child = node.children[action]
        return child.total / child.visits + (0 if child.ends else reach / math.sqrt(child.visits))

    return max(node.children, key=bound)


def _merit(node: _Node) -> tuple[float, int, float]:
    """A move that wins at once comes first, then the most visited."""
    return np.sign(node.total) * node.ends, node.visits, node.total
