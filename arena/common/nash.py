"""The equilibrium of a table of payoffs."""

import numpy as np
from numpy.typing import ArrayLike


def nash_average(payoffs: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The maximum-entropy Nash equilibrium of an antisymmetric table, and each player's payoff against it.

    Copies of a player share their weight evenly, and being beaten by many copies of one rival costs no more than being
    beaten by one (Balduzzi et al., "Re-evaluating Evaluation", 2018).
    """
    table = np.asarray(payoffs, float)
    if table.ndim != 2 or table.shape[0] != table.shape[1] or not table.size or not np.isfinite(table).all():
        raise ValueError("payoffs must be a square table of finite numbers")
    scale = np.abs(table).max() or 1
    if np.abs(table + table.T).max() > 1e-6 * scale + 1e-12:
        raise ValueError("payoffs must be antisymmetric; turn win rates p into log-odds first: log(p / (1 - p))")
    game = (table - table.T) / (2 * scale)
    inner = _inner_equilibrium(game)
    support = inner > -game @ inner
    equilibrium = np.zeros(len(game))
    equilibrium[support] = _most_even(game[support][:, support], game[~support][:, support], inner[support])
    return equilibrium, table @ equilibrium


def _inner_equilibrium(game: np.ndarray) -> np.ndarray:
    """An equilibrium in which every player either has weight or strictly loses.

    One always exists (Tucker's theorem), and its support holds that of every other equilibrium.
    """
    from scipy.optimize import linprog

    count = len(game)
    # Unknowns: the weights, and the least margin by which a player has weight or loses.
    limits = np.block([[game, np.zeros((count, 1))], [game - np.eye(count), np.ones((count, 1))]])
    problem = np.r_[np.zeros(count), -1], limits, np.zeros(2 * count), np.r_[np.ones(count), 0][None], [1]
    for tolerance in (1e-10, 1e-8, 1e-6):
        options = dict.fromkeys(("primal_feasibility_tolerance", "dual_feasibility_tolerance"), tolerance)
        if (solution := linprog(*problem, options=options)).success:
            return solution.x[:-1].clip(0)
    raise ArithmeticError(f"no equilibrium was found: {solution.message}")


def _most_even(ties: np.ndarray, losers: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The weights of most entropy with `ties @ p == 0` and `losers @ p <= 0`: Newton's method behind a log barrier."""
    _, sizes, axes = np.linalg.svd(np.vstack([ties, np.ones(len(start))]))
    free = axes[sizes < 1e-9].T  # directions that keep the ties and the total
    weights = start / start.sum()
    if not free.size or (losers @ weights >= 0).any():
        return weights

    def cost(p: np.ndarray, barrier: float) -> float:
        slack = -losers @ p
        return p @ np.log(p) - barrier * np.log(slack).sum() if p.min() > 0 and (slack > 0).all() else np.inf

    for barrier in 10.0 ** -np.arange(1, 14):
        for _ in range(60):
            pushes = (losers @ free) / (-losers @ weights)[:, None]
            gradient = free.T @ np.log(weights) + barrier * pushes.sum(0)
            hessian = free.T @ (free / weights[:, None]) + barrier * pushes.T @ pushes
            step = free @ np.linalg.lstsq(hessian, -gradient, rcond=None)[0]
            while np.abs(step).max() > 1e-15 and cost(weights + step, barrier) > cost(weights, barrier) + 1e-15:
                step /= 2
            if np.abs(step).max() <= 1e-15 or not np.isfinite(cost(weights + step, barrier)):
                break
            weights = weights + step
            if np.abs(step / weights).max() < 1e-10:
                break
    return weights
