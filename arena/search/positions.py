"""The game's side of a search: a state for every node of every tree, compiled or through OpenSpiel."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from arena.errors import UserError
from arena.games import GameSpec
from arena.games.open_spiel import OpenSpiel
from arena.games.rules import NOBODY, legal, observe, play
from arena.games.sources import make_adapter

UNKNOWN = 2  # beside the exact results -1, 0 and 1


class Leaves(NamedTuple):
    obs: np.ndarray  # [leaf, observation], for the mover
    mask: np.ndarray  # [leaf, action]; all False where the game is over
    mover: np.ndarray  # [leaf]
    result: np.ndarray  # [leaf]: for the mover, where the game is over
    proofs: np.ndarray  # [leaf, action]: for the mover, where a glance at the rules shows it


def check_searchable(spec: GameSpec, advice: str = "") -> None:
    known = spec.compiled or (spec.open_spiel and spec.starts_alike and spec.copyable is not False)
    if not (known and spec.turn_based and spec.perfect_information and spec.competitive and spec.num_seats == 2):
        raise UserError(
            f"Search cannot play {spec.env_id}. It needs a built-in board game, or one of OpenSpiel's for two players "
            f"that is turn-based and has no chance or hidden information. {advice}".rstrip()
        )


class Positions:
    def __init__(self, spec: GameSpec) -> None:
        self.layout = spec.layout
        self.game: Any = None if spec.compiled else make_adapter(spec.env_id, spec.env_kwargs)

    def plant(self, roots: Any, nodes: int) -> Leaves:
        """Start a tree of up to so many nodes at each root."""
        count = len(roots)
        self.states = np.empty((count, nodes), object if self.game else roots.dtype)
        for tree, root in enumerate(roots) if self.game else [(slice(None), roots)]:
            self.states[tree, 0] = root
        return self.grow(np.stack([np.arange(count), *np.zeros((2, count), int), np.full(count, -1)], 1))

    def grow(self, moves: np.ndarray) -> Leaves:
        """Make a node for each row of (tree, node, parent, action), and describe them."""
        count, layout = len(moves), self.layout
        leaves = Leaves(
            np.zeros((count, layout.observation_size), layout.dtype),
            np.zeros((count, layout.choices), bool),
            np.zeros(count, np.int64),
            np.full(count, UNKNOWN, np.int8),
            np.full((count, layout.choices), UNKNOWN, np.int8),
        )
        if self.game:
            self._grow_open_spiel(self.game, moves, leaves)
        else:
            _grow_compiled(self.states, moves, leaves)
        return leaves

    def _grow_open_spiel(self, game: OpenSpiel, moves: np.ndarray, leaves: Leaves) -> None:
        for row, (tree, node, parent, action) in enumerate(moves.tolist()):
            if action >= 0:
                self.states[tree, node] = self.states[tree, parent].child(action)
            state = self.states[tree, node]
            if state.is_terminal():
                first, second = state.returns()
                leaves.result[row] = np.sign(first - second)
                continue
            leaves.mover[row] = seat = state.current_player()
            observation, leaves.mask[row] = game.look(state, seat)
            self.layout.write_observation(seat, observation, leaves.obs[row])


@njit(cache=True)
def _grow_compiled(states: np.ndarray, moves: np.ndarray, leaves: Leaves) -> None:
    obs, mask, movers, results, proofs = leaves
    scratch = np.empty(2, states.dtype)
    for row in range(len(moves)):
        tree, node, parent, action = moves[row, 0], moves[row, 1], moves[row, 2], moves[row, 3]
        states[tree, node] = states[tree, parent]
        state = states[tree, node]
        if action >= 0:
            play(state, action)
        movers[row] = mover = state.mover
        if state.over:
            results[row] = _result(state, mover)
            continue
        observe(state, mover, obs[row])
        options = legal(state)
        # Two plies of the rules cost far less than one call of the network.
        for first in range(mask.shape[1]):
            if not options >> first & 1:
                continue
            mask[row, first] = True
            scratch[0] = state
            play(scratch[0], first)
            if scratch[0].over:
                proofs[row, first] = _result(scratch[0], mover)
                continue
            replies = legal(scratch[0]) if scratch[0].mover != mover else 0
            for second in range(mask.shape[1]):
                if replies >> second & 1:
                    scratch[1] = scratch[0]
                    play(scratch[1], second)
                    if scratch[1].over and _result(scratch[1], mover) < 0:
                        proofs[row, first] = -1
                        break


@njit(cache=True)
def _result(state: Any, seat: int) -> int:
    return 0 if state.winner == NOBODY else 1 if state.winner == seat else -1
