"""Scoring any Connect Four player against OpenSpiel's UCT. It imports nothing of ours, so any peer can use it."""

import itertools
from collections.abc import Callable

import numpy as np

Move = Callable[[np.ndarray, np.ndarray], int]  # of the board [row, column, own or other] and the legal columns


def scores(move: Move) -> dict[str, float]:
    """Against 100 and 1,000 simulations, over all 49 two-move openings, twice from each seat."""
    import pyspiel

    game, found = pyspiel.load_game("connect_four"), {}
    for simulations in (100, 1000):
        bot = pyspiel.MCTSBot(game, pyspiel.RandomRolloutEvaluator(1, 0), 2.0, simulations, 1000, False, 0, False)
        returns = []
        for first, second, seat in itertools.product(range(7), range(7), (0, 1, 0, 1)):
            state = game.new_initial_state().child(first).child(second)
            while not state.is_terminal():
                if state.current_player() == seat:
                    state.apply_action(int(move(board_of(state.history()), np.array(state.legal_actions_mask()))))
                else:
                    state.apply_action(bot.step(state))
            returns.append(state.returns()[seat])
        found[f"uct{simulations}"] = float(np.mean(returns) + 1) / 2
    return found


def board_of(columns: list[int]) -> np.ndarray:
    """As PettingZoo and pgx show it to the mover, with the top row first."""
    board = np.zeros((6, 7, 2), np.int8)
    for age, column in enumerate(reversed(columns), 1):
        board[5 - columns[: len(columns) - age].count(column), column, age % 2] = 1
    return board
