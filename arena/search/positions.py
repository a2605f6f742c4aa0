"""The game's side of a search. `Positions` is all that a search needs of a game; `Compiled` is its fast case.

A search either `grow`s nodes that each hold a state, or sends walkers down from the roots with `restart` and `advance`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from arena.errors import UserError
from arena.games import GameSpec
from arena.games.adapters.copies import obstacle_to_a_tree, obstacle_to_search
from arena.games.rules import _check_mover, _earned, allow, observe, play
from arena.games.stepping.watchdog import blame

UNKNOWN = 2  # beside the exact results -1, 0 and 1
MOST_ACTIONS_TO_GLANCE_AT = 24


class Leaves(NamedTuple):
    obs: np.ndarray  # [leaf, observation], for the mover
    mask: np.ndarray  # [leaf, action]; all False where the game is over
    mover: np.ndarray  # [leaf]
    result: np.ndarray  # [leaf]: where the game is over, whether the mover has more than its first rival
    proofs: np.ndarray  # [leaf, action]: for the mover, where a glance at the rules shows it


def check_searchable(spec: GameSpec, advice: str = "") -> None:
    if obstacle := obstacle_to_a_tree(spec):
        raise UserError(f"Search cannot play {spec.env_id}: {obstacle}. {advice}".rstrip())


def check_copyable(spec: GameSpec, purpose: str) -> None:
    if obstacle := obstacle_to_search(spec):
        raise UserError(f"{purpose} cannot play {spec.env_id}: {obstacle}.")


def is_a_plain_duel(spec: GameSpec) -> bool:
    """Whether a line of moves always leads to one position, and what one of two teams gains there the other loses."""
    return spec.constant_sum is not None and not spec.chance_in_play


class Positions:
    """After each call, `earned[leaf, seat]` has the rewards since the root."""

    earned: np.ndarray
    most_states = np.inf  # to hold at once

    def __init__(self, spec: GameSpec) -> None:
        self.spec, self.layout, self.teams = spec, spec.layout, np.array(spec.teams)

    def plant(self, roots: Any, nodes: int) -> Leaves:
        """Start a tree of up to so many nodes at each root."""
        raise NotImplementedError

    def grow(self, moves: np.ndarray) -> Leaves:
        """Make a node for each row of (tree, node, parent, action), and describe them."""
        raise NotImplementedError

    def restart(self, trees: np.ndarray, rng: np.random.Generator) -> None:
        """Put walkers 0, 1, 2... at these trees' roots, each with fresh chance."""
        raise NotImplementedError

    def advance(self, walkers: np.ndarray, actions: np.ndarray) -> Leaves:
        """Play a move for each of these walkers, and describe where they are."""
        raise NotImplementedError

    @contextmanager
    def borrowing(self, roots: Any, rng: np.random.Generator) -> Iterator[None]:
        """Held for a whole search. Afterwards the roots' games are as they were."""
        yield

    def _blank(self, count: int) -> Leaves:
        self.earned, layout = np.zeros((count, len(self.teams))), self.layout
        return Leaves(
            np.zeros((count, layout.observation_size), layout.dtype),
            np.zeros((count, layout.choices), bool),
            np.zeros(count, np.int64),
            np.full(count, UNKNOWN, np.int8),
            np.full((count, layout.choices), UNKNOWN, np.int8),
        )


class Compiled(Positions):
    def plant(self, roots: Any, nodes: int) -> Leaves:
        count = len(roots)
        self.states = np.empty((count, nodes if is_a_plain_duel(self.spec) else 1), roots.dtype)
        self.states[:, 0], self._trees = roots, np.arange(count)
        return self.grow(np.stack([np.arange(count), *np.zeros((2, count), int), np.full(count, -1)], 1))

    def grow(self, moves: np.ndarray) -> Leaves:
        # Two plies of a small game's rules cost far less than one call of the network.
        glance = is_a_plain_duel(self.spec) and not self.spec.stakes_vary
        glance &= self.layout.choices <= MOST_ACTIONS_TO_GLANCE_AT
        leaves = self._blank(len(moves))
        with blame(self.spec.env_id):
            _grow(self.states, moves, self.teams, glance, leaves, self.earned)
        return leaves

    def restart(self, trees: np.ndarray, rng: np.random.Generator) -> None:
        self._walkers, self._trees = self.states[trees, 0], trees
        self._walkers["rng"] = rng.integers(2**63, size=len(trees))

    def advance(self, walkers: np.ndarray, actions: np.ndarray) -> Leaves:
        leaves = self._blank(len(walkers))
        with blame(self.spec.env_id):
            _advance(self._walkers, self.states[self._trees, 0], walkers, actions, self.teams, leaves, self.earned)
        return leaves


@njit(cache=True)
def _grow(
    states: np.ndarray, moves: np.ndarray, teams: np.ndarray, glance: bool, leaves: Leaves, earned: np.ndarray
) -> None:
    scratch, replies = np.empty(2, states.dtype), np.zeros(leaves.mask.shape[1], np.bool_)
    mask, proofs = leaves.mask, leaves.proofs
    for row in range(len(moves)):
        tree, node, parent, action = moves[row, 0], moves[row, 1], moves[row, 2], moves[row, 3]
        states[tree, node] = states[tree, parent]
        state = states[tree, node]
        if action >= 0:
            play(state, action)
        _describe(state, states[tree, 0], teams, leaves, earned, row)
        for first in range(len(replies) if glance else 0):
            if not mask[row, first]:
                continue
            scratch[0] = state
            play(scratch[0], first)
            if scratch[0].over:
                proofs[row, first] = _result(scratch[0], state.mover, teams)
                continue
            _check_mover(scratch[0], len(teams))
            if teams[scratch[0].mover] != teams[state.mover]:
                replies[:] = False
                allow(scratch[0], replies)
                for second in range(len(replies)):
                    if replies[second]:
                        scratch[1] = scratch[0]
                        play(scratch[1], second)
                        if scratch[1].over and _result(scratch[1], state.mover, teams) < 0:
                            proofs[row, first] = -1
                            break


@njit(cache=True)
def _advance(
    states: np.ndarray,
    roots: np.ndarray,
    walkers: np.ndarray,
    actions: np.ndarray,
    teams: np.ndarray,
    leaves: Leaves,
    earned: np.ndarray,
) -> None:
    for row, walker in enumerate(walkers):
        play(states[walker], actions[row])
        _describe(states[walker], roots[walker], teams, leaves, earned, row)


@njit(cache=True, inline="always")
def _describe(state: Any, root: Any, teams: np.ndarray, leaves: Leaves, earned: np.ndarray, row: int) -> None:
    for seat in range(len(teams)):
        earned[row, seat] = _earned(state, seat, teams) - _earned(root, seat, teams)
    if state.over:
        leaves.result[row] = _result(state, 0, teams)
    else:
        _check_mover(state, len(teams))
        leaves.mover[row] = state.mover
        observe(state, state.mover, leaves.obs[row])
        allow(state, leaves.mask[row])


@njit(cache=True)
def _result(state: Any, seat: int, teams: np.ndarray) -> int:
    for rival in range(len(teams)):
        if teams[rival] != teams[seat]:
            return int(np.sign(_earned(state, seat, teams) - _earned(state, rival, teams)))
    return 0
