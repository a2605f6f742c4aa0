"""Plain UCT with random rollouts: a yardstick whose strength is set by one number, its budget of simulations."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numba import njit

from arena.common.processes import usable_cores
from arena.common.values import coerce
from arena.errors import UserError
from arena.games import Games, GameSpec, Where
from arena.games.rules import NOBODY, legal, play, random_bit
from arena.games.workers import PythonGames

EXPLORATION = 2.0  # for results from -1 to 1
MAX_SIMULATIONS = 10_000_000
_NODE = np.dtype(
    [(name, np.int32) for name in ("visits", "total", "child", "sibling", "action", "mover", "ends")]
    + [("untried", np.int64)]
)


def check_copyable(spec: GameSpec, purpose: str) -> None:
    has_own_search = spec.compiled or spec.open_spiel
    copyable = has_own_search if spec.copyable is None else spec.copyable
    if not (spec.turn_based and spec.layout.discrete and copyable):
        raise UserError(
            f"{purpose} needs a turn-based game with discrete actions, whose state can be copied. "
            f"{spec.env_id} is not one; python -m arena describe says why."
        )
    if not spec.perfect_information:
        raise UserError(f"{purpose} would see what {spec.env_id} hides from a player. Use --exploitability instead.")
    if not has_own_search and spec.chance:
        raise UserError(f"{purpose} would foresee the chance in {spec.env_id}, since a copy carries its generator.")
    if not (has_own_search or spec.competitive):
        raise UserError(f"{purpose} plays to beat its rivals, and {spec.env_id} is not competitive.")


def uct_player(name: str, spec: GameSpec, seed: int) -> "UctPlayer":
    """From a name such as `mcts:200`."""
    try:
        simulations = coerce(name.removeprefix("mcts:"), int)
    except ValueError:
        simulations = 0
    if not 1 <= simulations <= MAX_SIMULATIONS:
        raise UserError(f"{name} needs a number of simulations from 1 to {MAX_SIMULATIONS:,}, as in mcts:200.")
    check_copyable(spec, name)
    return UctPlayer(simulations, seed)


class UctPlayer:
    deterministic = False

    def __init__(self, simulations: int, seed: int = 0) -> None:
        self.simulations, self.rng = simulations, np.random.default_rng(seed)

    def act(self, games: Games, where: Where) -> np.ndarray:
        if isinstance(games, PythonGames) and not games.spec.open_spiel:
            seeds = self.rng.integers(2**63, size=len(where[0]))
            return games.search(where[0], seeds, self.simulations, EXPLORATION)[:, None]
        positions = games.positions(where[0])
        if games.spec.compiled:
            return self.choose(positions)[:, None]
        return np.array([[self._ask_open_spiel(state)] for state in positions])

    def choose(self, states: np.ndarray) -> np.ndarray:
        """A move for each state of a built-in game."""
        states = states.copy()
        states["rng"] = self.rng.integers(2**63, size=len(states))
        shares = np.array_split(states, min(usable_cores(), len(states)) if self.simulations > 50 else 1)
        with ThreadPoolExecutor(len(shares)) as threads:  # each state has its own stream, so sharing changes nothing
            moves = threads.map(lambda share: _search_all(share, np.zeros(self.simulations + 1, _NODE)), shares)
        return np.concatenate(list(moves))

    def _ask_open_spiel(self, state: Any) -> int:
        """OpenSpiel's games are searched by its own C++ bot, with the same settings."""
        import pyspiel

        seed = int(self.rng.integers(2**31))
        rollouts = pyspiel.RandomRolloutEvaluator(1, seed)
        budget = max(self.simulations, 2)  # its first simulation only visits the root
        return pyspiel.MCTSBot(state.get_game(), rollouts, EXPLORATION, budget, 4000, False, seed, False).step(state)


@njit(cache=True, nogil=True)
def _search_all(states: np.ndarray, tree: np.ndarray) -> np.ndarray:
    moves, scratch, path = np.zeros(len(states), np.int64), states[:1].copy(), np.zeros(1024, np.int32)
    for index in range(len(states)):
        tree[0].visits = tree[0].child = 0
        tree[0].untried = legal(states[index])
        size = 1
        for _ in range(len(tree) - 1):
            scratch[0] = states[index]
            size = _simulate(scratch[0], tree, size, path)
            states[index].rng = scratch[0].rng
        best = child = tree[0].child
        while child:
            if _merit(tree[child]) > _merit(tree[best]):
                best = child
            child = tree[child].sibling
        moves[index] = tree[best].action
    return moves


@njit(cache=True)
def _merit(node: Any) -> tuple[int, int, int]:
    """A move that wins at once comes first, then the most visited."""
    return np.sign(node.total) * node.ends, node.visits, node.total


@njit(cache=True)
def _simulate(state: Any, tree: np.ndarray, size: int, path: np.ndarray) -> int:
    """Descend, add one node, play on at random, and credit the result. Returns the tree's new size."""
    node = depth = 0
    while not state.over and not tree[node].untried:
        reach = EXPLORATION * math.sqrt(math.log(tree[node].visits))
        child, best = tree[node].child, -np.inf
        while child:
            share = 1 / tree[child].visits
            # A move that ends the game has an exact value, so it needs no exploring.
            bound = tree[child].total * share + (0.0 if tree[child].ends else reach * math.sqrt(share))
            if bound > best:
                node, best = child, bound
            child = tree[child].sibling
        play(state, tree[node].action)
        path[depth] = node
        depth += 1
    if not state.over:
        leaf, parent = tree[size], tree[node]
        leaf.action, leaf.mover = random_bit(state, parent.untried), state.mover
        leaf.visits = leaf.total = leaf.child = 0
        leaf.sibling, parent.child = parent.child, size
        parent.untried ^= 1 << leaf.action
        play(state, leaf.action)
        leaf.untried, leaf.ends = legal(state), state.over
        path[depth] = size
        depth, size = depth + 1, size + 1
    while not state.over:
        play(state, random_bit(state, legal(state)))
    tree[0].visits += 1
    for step in range(depth):
        visited = tree[path[step]]
        visited.visits += 1
        if state.winner != NOBODY:
            visited.total += 1 if state.winner == visited.mover else -1
    return size
