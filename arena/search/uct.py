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
from arena.games.adapters.copies import is_open, obstacle_to_a_tree
from arena.games.rules import (
    _check_mover,
    _earned,
    _has_bits,
    _legal_bits,
    _random_move,
    allow,
    play,
    random_below,
    random_bit,
)
from arena.games.stepping.moments import Moments
from arena.games.stepping.rollouts import LONGEST_ROLLOUT, PlainSearch
from arena.games.stepping.watchdog import blame
from arena.games.stepping.workers import PythonGames
from arena.games.traits import is_open_by_guess
from arena.search.positions import check_copyable
from arena.search.roots import FairRoots

EXPLORATION = 2.0  # for results from -1 to 1
MAX_SIMULATIONS = 10_000_000
# A node stands for a line of moves, whatever chance did along it. `full` is set once it can have no further child.
_NODE = np.dtype([(name, np.int32) for name in "visits total child sibling action mover ends full".split()])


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
    """One that `trusts_guesses` searches compiled rules as they stand, though they only seem to hide nothing."""

    deterministic = False

    def __init__(self, simulations: int, seed: int = 0, trusts_guesses: bool = False) -> None:
        self.simulations, self.rng, self._trusts_guesses = simulations, np.random.default_rng(seed), trusts_guesses
        self._plain: tuple[PlainSearch, Moments] | None = None
        self._roots: FairRoots | None = None

    def act(self, games: Games, where: Where) -> np.ndarray:
        spec = games.spec
        if spec.compiled and spec.competitive and not obstacle_to_a_tree(spec):
            if self._trusts_guesses:
                return self.choose(games.positions(where[0]), spec)[:, None]
            self._roots = self._roots or FairRoots(spec, "mcts:N moves at random", self.rng)
            roots, has_one = self._roots.in_games(games, where)
            if has_one.all():
                return self.choose(roots, spec)[:, None]
        if spec.open_spiel and not obstacle_to_a_tree(spec) and _pays_only_at_the_end(games.positions(where[0][:1])[0]):
            return np.array([[self._ask_open_spiel(state)] for state in games.positions(where[0])])
        earned = np.where(games.done[:, None], 0, games.returns)  # a game that has restarted still shows its last
        seeds, seats = self.rng.integers(2**63, size=len(where[0])).tolist(), np.transpose(where).tolist()
        needs_past = not is_open(spec) or is_open_by_guess(spec)
        starts = [
            (game, seat, games.past(game, seat) if needs_past else (), games.opening(game), earned[game], seed)
            for (game, seat), seed in zip(seats, seeds, strict=True)
        ]
        if isinstance(games, PythonGames):
            return np.array(games.at_each(starts, "search", self.simulations, EXPLORATION))[:, None]
        search, moments = self._plain = self._plain or (PlainSearch(spec), Moments(spec))
        with blame(spec.env_id):
            moves = [
                search.move(moments.of(games, game, seat), returns, self.simulations, EXPLORATION, seed)
                for game, seat, _, _, returns, seed in starts
            ]
        return np.array(moves)[:, None]

    def choose(self, states: np.ndarray, spec: GameSpec, cores: int = 0) -> np.ndarray:
        """A move for each state of a compiled game, on so many cores or on all."""
        game = np.array(spec.teams), spec.layout.choices, spec.chance_in_play, LONGEST_ROLLOUT * spec.typical_length
        states = states.copy()
        states["rng"] = self.rng.integers(2**63, size=len(states))
        shares = np.array_split(states, min(cores or usable_cores(), len(states)) if self.simulations > 50 else 1)

        def search(share: np.ndarray) -> np.ndarray:
            with blame(spec.env_id):
                return _search_all(share, np.zeros(self.simulations + 1, _NODE), *game)

        with ThreadPoolExecutor(len(shares)) as threads:  # each state has its own stream, so sharing changes nothing
            return np.concatenate(list(threads.map(search, shares)))

    def _ask_open_spiel(self, state: Any) -> int:
        """OpenSpiel's games are searched by its own C++ bot, with the same settings."""
        import pyspiel

        seed = int(self.rng.integers(2**31))
        rollouts = pyspiel.RandomRolloutEvaluator(1, seed)
        budget = max(self.simulations, 2)  # its first simulation only visits the root
        return pyspiel.MCTSBot(state.get_game(), rollouts, EXPLORATION, budget, 4000, False, seed, False).step(state)


def _pays_only_at_the_end(state: Any) -> bool:
    """As OpenSpiel's bot requires."""
    return state.get_game().get_type().reward_model.name == "TERMINAL"


@njit(cache=True, nogil=True)
def _search_all(
    states: np.ndarray, tree: np.ndarray, teams: np.ndarray, choices: int, chance: bool, longest: int
) -> np.ndarray:
    """A rollout that has not ended in `longest` moves is scored by its returns so far."""
    moves, scratch, path = np.zeros(len(states), np.int64), states[:1].copy(), np.zeros(len(tree), np.int32)
    mask, results = np.zeros(choices, np.bool_), np.zeros(len(teams), np.int32)
    for index in range(len(states)):
        tree[0].visits = tree[0].child = tree[0].full = 0
        size = 1
        for _ in range(len(tree) - 1):
            scratch[0] = states[index]
            state = scratch[0]
            if chance:  # each call is compiled for its constant, which makes the plain one a third faster
                size, depth = _descend(state, tree, size, path, mask, len(teams), True)
            else:
                size, depth = _descend(state, tree, size, path, mask, len(teams), False)
            for _ in range(longest):
                if state.over:
                    break
                play(state, _random_move(state, mask))
            _credit(state, tree, path, depth, teams, results)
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


@njit(cache=True, inline="always")
def _descend(
    state: Any, tree: np.ndarray, size: int, path: np.ndarray, mask: np.ndarray, seats: int, chance: bool
) -> tuple[int, int]:
    """Play down the tree and add one node. Returns the tree's new size, and the length of the path."""
    node = depth = 0
    while not state.over:
        parent = tree[node]
        if parent.full:
            action = -1
        elif _has_bits(state):
            action = _untried_bit(state, tree, node, chance)
        else:
            action = _untried_move(state, tree, node, mask, chance)
        if action >= 0:
            _check_mover(state, seats)
            leaf = tree[size]
            leaf.action, leaf.mover = action, state.mover
            leaf.visits = leaf.total = leaf.child = leaf.full = 0
            leaf.sibling, parent.child = parent.child, size
            play(state, action)
            leaf.ends, path[depth] = state.over and not chance, size
            return size + 1, depth + 1
        reach = EXPLORATION * math.sqrt(math.log(parent.visits))
        child, best = parent.child, -np.inf
        if chance:
            mask[:] = False
            allow(state, mask)
        while child:
            if not chance or (mask[tree[child].action] and tree[child].mover == state.mover):
                share = 1 / tree[child].visits
                # A move that ends the game has an exact value, so it needs no exploring.
                bound = tree[child].total * share + (0.0 if tree[child].ends else reach * math.sqrt(share))
                if bound > best:
                    node, best = child, bound
            child = tree[child].sibling
        play(state, tree[node].action)
        path[depth] = node
        depth += 1
    return size, depth


@njit(cache=True, inline="always")
def _untried_move(state: Any, tree: np.ndarray, node: int, mask: np.ndarray, chance: bool) -> int:
    """A random legal move that has no node yet, or -1."""
    mask[:] = False
    allow(state, mask)
    child = tree[node].child
    while child:
        if tree[child].mover == state.mover:
            mask[tree[child].action] = False
        child = tree[child].sibling
    count = 0
    for action in range(len(mask)):
        count += mask[action]
    tree[node].full = count <= 1 and not chance
    skipped = random_below(state, count)
    for action in range(len(mask)):
        skipped -= mask[action]
        if skipped < 0:
            return action
    return -1


@njit(cache=True, inline="always")
def _untried_bit(state: Any, tree: np.ndarray, node: int, chance: bool) -> int:
    """The same, and faster, for a game that gives its legal moves as bits."""
    bits, child = _legal_bits(state), tree[node].child
    while child:
        if not chance or tree[child].mover == state.mover:
            bits &= ~(1 << tree[child].action)
        child = tree[child].sibling
    tree[node].full = bits & (bits - 1) == 0 and not chance
    return random_bit(state, bits) if bits else -1


@njit(cache=True, inline="always")
def _credit(state: Any, tree: np.ndarray, path: np.ndarray, depth: int, teams: np.ndarray, results: np.ndarray) -> None:
    """A result is 1 for a seat that has more than all its rivals, and -1 for one that has less than some."""
    for seat in range(len(teams)):
        best = -np.inf
        for rival in range(len(teams)):
            if teams[rival] != teams[seat]:
                best = max(best, _earned(state, rival, teams))
        own = _earned(state, seat, teams)
        results[seat] = int(own > best) - int(own < best)
    tree[0].visits += 1
    for step in range(depth):
        visited = tree[path[step]]
        visited.visits += 1
        visited.total += results[visited.mover]
