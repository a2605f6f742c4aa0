"""Gumbel AlphaZero from pgx and mctx, on Connect Four: `python -m benchmarks.peer_gumbel SECONDS`.

The search and optimiser are set as in pgx's AlphaZero example: 32 simulations, the default Gumbel search, Adam at 1e-3,
and the game's result as the value's target. Its residual network would not finish one iteration on two cores, so the
network is about the size of ours, and the batches are smaller. On a GPU, both grow as ours do. Compiling is not counted
in its time.
"""

import json
import sys
import time
from typing import Any

import jax
import jax.numpy as jnp
import mctx
import numpy as np
import pgx
from jax.example_libraries import optimizers, stax
from pgx.experimental import auto_reset

from benchmarks.referee import scores

GAMES, BATCH, WIDTH = (4096, 2048, 512) if jax.default_backend() == "gpu" else (128, 256, 128)
PLIES, SIMULATIONS = 64, 32
GAME = pgx.make("connect_four")
LAYERS = [stax.Conv(WIDTH // 2, (4, 4)), stax.Relu, stax.Flatten, *[stax.Dense(WIDTH), stax.Relu] * 2, stax.Dense(8)]
new_weights, layers = stax.serial(*LAYERS)
new_optimizer, adam_step, weights_of = optimizers.adam(1e-3)


def judge(weights: Any, boards: Any, legal: Any) -> tuple[Any, Any]:
    out = layers(weights, boards.astype(jnp.float32))
    return jnp.where(legal, out[:, :7], -1e9), jnp.tanh(out[:, 7])


def expand(weights: Any, key: Any, moves: Any, states: Any) -> tuple[Any, Any]:
    after = jax.vmap(GAME.step)(states, moves)
    logits, values = judge(weights, after.observation, after.legal_action_mask)
    rewards, goes_on = after.rewards[jnp.arange(GAMES), states.current_player], 1.0 - after.terminated
    return mctx.RecurrentFnOutput(reward=rewards, discount=-goes_on, prior_logits=logits, value=values * goes_on), after


@jax.jit
def self_play(weights: Any, key: Any) -> list[Any]:
    """Boards, legal moves, the search's policies, results, and whether each game reached its result."""

    def ply(states: Any, key: Any) -> tuple[Any, Any]:
        logits, values = judge(weights, states.observation, states.legal_action_mask)
        root = mctx.RootFnOutput(prior_logits=logits, value=values, embedding=states)
        found = mctx.gumbel_muzero_policy(weights, key, root, expand, SIMULATIONS, ~states.legal_action_mask)
        after = jax.vmap(auto_reset(GAME.step, GAME.init))(states, found.action, jax.random.split(key, GAMES))
        paid = after.rewards[jnp.arange(GAMES), states.current_player]
        return after, (states.observation, states.legal_action_mask, found.action_weights, paid, after.terminated)

    def pass_back(later: Any, step: Any) -> tuple[Any, Any]:
        (result, known), (paid, ended) = later, step
        now = jnp.where(ended, paid, -result), known | ended
        return now, now

    starts = jax.vmap(GAME.init)(jax.random.split(key, GAMES))
    _, (*seen, paid, ended) = jax.lax.scan(ply, starts, jax.random.split(key, PLIES))
    _, targets = jax.lax.scan(pass_back, (jnp.zeros(GAMES), jnp.zeros(GAMES, bool)), (paid, ended), reverse=True)
    return [column.reshape(GAMES * PLIES, *column.shape[2:]) for column in (*seen, *targets)]


@jax.jit
def learn(number: int, optimizer: Any, columns: list[Any], rows: Any) -> Any:
    boards, legal, policies, results, known = (column[rows] for column in columns)

    def loss(weights: Any) -> Any:
        logits, values = judge(weights, boards, legal)
        return (-(policies * jax.nn.log_softmax(logits)).sum(1) + known * (values - results) ** 2 / 2).mean()

    return adam_step(number, jax.grad(loss)(weights_of(optimizer)), optimizer)


def main(seconds: float) -> dict[str, float]:
    optimizer = new_optimizer(new_weights(jax.random.PRNGKey(1), (1, 6, 7, 2))[1])
    rng, steps, iterations, deadline = np.random.default_rng(1), 0, 0, np.inf
    while time.perf_counter() < deadline:
        columns = self_play(weights_of(optimizer), jax.random.PRNGKey(iterations))
        for rows in rng.permutation(GAMES * PLIES).reshape(-1, BATCH):
            optimizer, steps = learn(steps, optimizer, columns, rows), steps + 1
        jax.block_until_ready(optimizer)
        deadline, iterations = min(deadline, time.perf_counter() + seconds), iterations + 1
    logits = jax.jit(lambda board, legal: judge(weights_of(optimizer), board[None], legal[None])[0])
    found = {"speed": iterations * GAMES * PLIES / seconds, "on_gpu": jax.default_backend() == "gpu"}
    return found | scores(lambda *seen: logits(*seen).argmax())


if __name__ == "__main__":
    print(json.dumps(main(float(sys.argv[1]))))
