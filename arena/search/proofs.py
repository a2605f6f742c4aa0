"""What a duel's compiled rules prove about each move, by a few hundred nodes of alpha-beta. No network is asked."""

from typing import Any

import numpy as np
from numba import njit

from arena.games.rules import _check_mover, _has_bits, _legal_bits, allow, count_bits, play
from arena.search.positions import _result

DEEPEST = 32  # plies


@njit(cache=True, nogil=True)
def fill_proofs(roots: np.ndarray, teams: np.ndarray, most_nodes: int, gamma: float, proofs: np.ndarray) -> None:
    states, masks = np.empty(DEEPEST + 1, roots.dtype), np.zeros((DEEPEST + 1, proofs.shape[1]), np.bool_)
    frames = np.zeros((DEEPEST + 1, 4), np.int64)  # the moves left to try, the window, and whether our side moves
    is_open = np.zeros(proofs.shape[1], np.bool_)
    for row in range(len(roots)):
        is_open[:] = False
        allow(roots[row], is_open)
        plies, worth, before, has_won = 2, 1.0, int(np.count_nonzero(is_open)), False
        while plies <= DEEPEST and not has_won:
            nodes = 0
            for action in range(len(is_open)):
                if is_open[action]:
                    states[0] = roots[row]
                    play(states[0], action)
                    result, count, is_open[action] = _search(states, masks, frames, teams, roots[row].mover, plies - 1)
                    proofs[row, action], nodes = result * worth, nodes + count
                    has_won |= result > 0
            if not nodes or nodes * nodes > most_nodes * before:
                break
            plies, worth, before = plies + 2, worth * gamma, nodes


@njit(cache=True, inline="always")
def _search(
    states: np.ndarray, masks: np.ndarray, frames: np.ndarray, teams: np.ndarray, seat: int, plies: int
) -> tuple[int, int, bool]:
    """From `states[0]`: the seat's result, with 0 at the horizon; the nodes; and whether more plies could change it."""
    depth, nodes, is_cut, side = 0, 1, False, teams[seat]
    frames[0, 1], frames[0, 2] = -1, 1
    while True:
        state = states[depth]
        if state.over or depth == plies:
            result = _result(state, seat, teams) if state.over else 0
            is_cut |= not state.over
            action = -1
            while action < 0:  # back up, to a position with a move that is still worth trying
                if not depth:
                    return result, nodes, is_cut and not result
                depth -= 1
                if frames[depth, 3]:
                    result = frames[depth, 1] = max(frames[depth, 1], result)
                else:
                    result = frames[depth, 2] = min(frames[depth, 2], result)
                if frames[depth, 1] < frames[depth, 2]:
                    action = _next_move(states[depth], masks, frames, depth)
        else:
            _check_mover(state, len(teams))
            frames[depth, 0], frames[depth, 3] = _legal_bits(state), teams[state.mover] == side
            if not _has_bits(state):
                masks[depth] = False
                allow(state, masks[depth])
            action = _next_move(state, masks, frames, depth)
        states[depth + 1] = states[depth]
        play(states[depth + 1], action)
        frames[depth + 1, 1], frames[depth + 1, 2] = frames[depth, 1], frames[depth, 2]
        depth, nodes = depth + 1, nodes + 1


@njit(cache=True, inline="always")
def _next_move(state: Any, masks: np.ndarray, frames: np.ndarray, depth: int) -> int:
    """-1 if none is left. `frames[depth, 0]` holds the moves' bits, or else the place in the mask."""
    left = frames[depth, 0]
    if _has_bits(state):
        frames[depth, 0] = left & (left - 1)
        return count_bits((left & -left) - 1) if left else -1
    while left < masks.shape[1] and not masks[depth, left]:
        left += 1
    frames[depth, 0] = left + 1
    return left if left < masks.shape[1] else -1
