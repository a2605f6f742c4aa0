"""Scoring a player by OpenSpiel's and RLCard's own means. It imports nothing of ours, so any peer can use it."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

Move = Callable[[np.ndarray, np.ndarray], int]  # of the board [row, column, own or other] and the legal columns


def scores(move: Move) -> dict[str, float]:
    """On Connect Four: against 100 and 1,000 simulations, over all 49 two-move openings, twice from each seat."""
    import pyspiel

    game, found = pyspiel.load_game("connect_four"), {}
    for simulations in (100, 1000):
        bot, returns = uct(game, simulations), []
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


def score_of(policy: Any, name: str, games: int = 200) -> float:
    """A loaded policy's score in one of OpenSpiel's games against 100 simulations, after four random moves."""
    import pyspiel

    game, rng, points = pyspiel.load_game(name), np.random.default_rng(0), 0.0
    bot = uct(game, 100)
    for own in itertools.islice(itertools.cycle((0, 1)), games):
        state = game.new_initial_state()
        while not state.is_terminal():
            if state.move_number() < 4:
                move = rng.choice(state.legal_actions())
            elif state.current_player() == own:
                move = policy.act(np.float32(state.observation_tensor()), own, action_mask=state.legal_actions_mask())
            else:
                move = bot.step(state)
            state.apply_action(move)
        points += (1 + np.sign(state.returns()[own])) / 2
    return points / games


def leduc_exploitability(strategy: Callable[[Any], np.ndarray]) -> float:
    """Exact, for a function from a state to its mover's probabilities."""
    import pyspiel

    game = pyspiel.load_game("leduc_poker")
    states, table = [game.new_initial_state()], {}
    for state in states:
        states += map(state.child, state.legal_actions())
        if state.is_player_node() and (key := state.information_state_string()) not in table:
            chances = strategy(state)
            table[key] = [(action, float(chances[action])) for action in state.legal_actions()]
    return pyspiel.exploitability(game, table)


def against_the_novice(move: Callable[[Any, int], int], games: int = 1000) -> float:
    """The mean lead in payoffs over RLCard's rule-based gin rummy player, for a function of a state and its seat."""
    import rlcard
    from rlcard.models.gin_rummy_rule_models import GinRummyNoviceRuleAgent

    game, leads = rlcard.make("gin-rummy", config={"seed": 0}), []
    np.random.seed(0)  # the novice draws from it
    for own in itertools.islice(itertools.cycle((0, 1)), games):
        state, seat = game.reset()
        while not game.is_over():
            state, seat = game.step(move(state, seat) if seat == own else GinRummyNoviceRuleAgent.step(state))
        leads.append(game.get_payoffs()[own] - game.get_payoffs()[1 - own])
    return float(np.mean(leads))


def uct(game: Any, simulations: int) -> Any:
    """With one random rollout for each simulation, and c = 2."""
    import pyspiel

    return pyspiel.MCTSBot(game, pyspiel.RandomRolloutEvaluator(1, 0), 2.0, simulations, 1000, False, 0, False)


def board_of(columns: list[int]) -> np.ndarray:
    """As PettingZoo and pgx show it to the mover, with the top row first."""
    board = np.zeros((6, 7, 2), np.int8)
    for age, column in enumerate(reversed(columns), 1):
        board[5 - columns[: len(columns) - age].count(column), column, age % 2] = 1
    return board
