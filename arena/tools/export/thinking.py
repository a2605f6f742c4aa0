"""What an exported Python file gains on an open board: all that follows the mark is copied into it."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from arena.tools.export.runtime import PLAYER, _ask, _number


# COPIED
class _Node:
    def __init__(self, state: Any, seat: int, returns: Any = None) -> None:
        self.state, self.seat, self.returns = state, seat, returns
        self.moves: list[int] = []  # until the network has seen it
        self.children: dict[int, _Node] = {}


def think(state: Any, seat: Any, seconds: float, legal: Callable, result: Callable, observe: Callable) -> int:
    """The move that PUCT finds in so many seconds. A state is anything of yours, and must not be changed in place.

    legal(state, seat)           the legal moves
    result(state, seat, move)    (the next state, the seat to move, None), or at the end (any, any, each seat's return)
    observe(state, seat)         the observation
    """
    deadline, root = time.monotonic() + 0.95 * seconds, _Node(state, _number(seat))
    teams, (middle, unit) = np.array(PLAYER["teams"]), PLAYER["value_units"]
    leaves: list[tuple[Any, list[tuple[Any, int]]]] = [(root, [])]
    while True:
        began, values = time.monotonic(), {}
        for mover in {leaf.seat for leaf, _ in leaves if leaf.returns is None}:
            own: list[Any] = list({leaf for leaf, _ in leaves if leaf.returns is None and leaf.seat == mover})
            space = PLAYER["seats"][mover]["action"]
            masks = np.zeros((len(own), space["counts"][0]))
            for leaf, mask in zip(own, masks):  # noqa: B905
                leaf.moves = list(legal(leaf.state, mover))
                mask[np.subtract(leaf.moves, space["starts"][0])] = 1
            out = _ask([observe(leaf.state, mover) for leaf in own], list(masks), mover)
            for row, leaf in enumerate(own):
                priors = out["probs"][row, np.subtract(leaf.moves, space["starts"][0])] ** (1 / PLAYER["flatten"])
                leaf.priors, lead = priors / priors.sum(), (out["value"][row, 0] - middle) / unit
                leaf.visits, leaf.totals, leaf.guess = np.zeros(len(priors)), np.zeros(len(priors)), lead
                values[leaf] = np.where(teams == teams[mover], lead, -lead / max(teams))
        for leaf, path in leaves:
            worth = values[leaf] if leaf.returns is None else (np.array(leaf.returns) - middle) / unit
            for node, index in path:
                node.totals[index] += 1 + worth[node.seat]  # a visit counts as a loss until its value is known
        if len(root.moves) == 1 or 2 * time.monotonic() - began > deadline:
            return root.moves[np.argmax(root.visits + root.priors)]  # type: ignore[attr-defined]
        leaves = [_descend(root, result) for _ in range(8)]


def _descend(node: Any, result: Callable) -> tuple[Any, list[tuple[Any, int]]]:
    path = []
    while node.moves:
        means = np.where(node.visits, node.totals / np.maximum(node.visits, 1), node.guess - 0.1)
        index = int(np.argmax(means + 1.5 * node.priors * np.sqrt(node.visits.sum() + 1) / (node.visits + 1)))
        node.visits[index] += 1
        node.totals[index] -= 1
        if index not in node.children:
            state, seat, returns = result(node.state, node.seat, node.moves[index])
            node.children[index] = _Node(state, _number(seat) if returns is None else 0, returns)
        path.append((node, index))
        node = node.children[index]
    return node, path
