"""Alpha-beta players for the example games, which break ties at random. Each move is a ply.

python -m arena evaluate RUN examples/referees.py:two_plies --env-id examples/sowing.py:Sowing
"""

import math
import random
from collections.abc import Callable
from typing import Any

import small_othello
import sowing

WON = 1000
CORNERS, BESIDE_CORNERS = (0, 5, 30, 35), (7, 10, 25, 28)


def sowing_value(board: list[int], pit: int, plies: int, floor: float, ceiling: float) -> float:
    """A move's worth to its mover: the difference of the stores, so many plies on."""
    board, again = sowing.sow(board, pit)
    if plies == 1 or not sowing.legal_moves(board):
        return board[sowing.STORE] - board[sowing.THEIR_STORE]
    if again:
        return best_value(sowing_value, board, sowing.legal_moves(board), plies - 1, floor, ceiling)
    board = sowing.turned(board)
    return -best_value(sowing_value, board, sowing.legal_moves(board), plies - 1, -ceiling, -floor)


def othello_value(board: list[int], cell: int, plies: int, floor: float, ceiling: float) -> float:
    """A move's worth to its mover, whose discs are 1: corners, the squares diagonally beside them, and mobility."""
    board = small_othello.place(board, cell, 1)
    theirs = small_othello.legal_moves(board, -1)
    if theirs and plies > 1:
        return -best_value(othello_value, [-disc for disc in board], theirs, plies - 1, -ceiling, -floor)
    ours = small_othello.legal_moves(board, 1)
    if not (ours or theirs):
        return WON * sum(board)
    if plies > 1:
        return best_value(othello_value, board, ours, plies - 1, floor, ceiling)
    corners, beside = (sum(board[cell] for cell in cells) for cells in (CORNERS, BESIDE_CORNERS))
    return 25 * corners - 8 * beside + 2 * (len(ours) - len(theirs))


def best_value(
    value: Callable[..., float], board: list[int], moves: list[int], plies: int, floor: float, ceiling: float
) -> float:
    for move in moves:
        floor = max(floor, value(board, move, plies, floor, ceiling))
        if floor >= ceiling:
            break
    return floor


def best_move(observation: Any, plies: int) -> int:
    seen, moves = observation["observation"].astype(int), observation["action_mask"].nonzero()[0].tolist()
    value = sowing_value if seen.ndim == 1 else othello_value
    board = (seen if seen.ndim == 1 else seen @ [1, -1]).ravel().tolist()
    random.shuffle(moves)  # the first of the best is taken
    best, floor = moves[0], -math.inf
    for move in moves:
        if (found := value(board, move, plies, floor, math.inf)) > floor:
            best, floor = move, found
    return best


def two_plies(observation: Any) -> int:
    return best_move(observation, 2)


def four_plies(observation: Any) -> int:
    return best_move(observation, 4)
