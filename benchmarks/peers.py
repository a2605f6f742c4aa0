"""The alternatives, each set up as its own documentation suggests: `python -m benchmarks.peers NAME SECONDS`.

Each prints one line of JSON: its speed, and after a minute or more its strength too.
They need the `bench` extra.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import pettingzoo


def learn_for(model: Any, seconds: float) -> float:
    """Train a Stable-Baselines3 model, and return its steps per second over whole iterations after the first."""
    deadline = time.perf_counter() + seconds
    marks: list[tuple[int, float]] = []
    while len(marks) < 2 or time.perf_counter() < deadline:
        model.learn(1, reset_num_timesteps=False)
        marks.append((model.num_timesteps, time.perf_counter()))
    steps, spent = np.subtract(marks[-1], marks[0])
    return steps / spent


class BothSeats(gymnasium.Env):
    """Connect Four as one agent that makes every move and is paid the mover's reward."""

    def __init__(self) -> None:
        self.game = pettingzoo.make("aec", "classic/connect_four")
        self.observation_space = self.game.observation_space("player_0")["observation"]
        self.action_space = self.game.action_space("player_0")

    def look(self) -> np.ndarray:
        self.seen = self.game.observe(self.game.agent_selection)
        return self.seen["observation"]

    def action_masks(self) -> np.ndarray:
        return self.seen["action_mask"]

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.game.reset(seed=seed)
        return self.look(), {}

    def step(self, action: Any) -> Any:
        mover = self.game.agent_selection
        self.game.step(int(action))
        return self.look(), self.game.rewards[mover], self.game.terminations[mover], False, {}


def connect_four(seconds: float) -> dict[str, float]:
    from sb3_contrib import MaskablePPO

    from benchmarks.referee import scores

    model = MaskablePPO("MlpPolicy", BothSeats(), seed=1, device="cpu")
    speed = learn_for(model, seconds)
    if seconds < 60:
        return {"speed": speed}

    def move(board: np.ndarray, legal: np.ndarray) -> Any:
        return model.predict(board, action_masks=legal, deterministic=True)[0]

    return {"speed": speed, **scores(move)}


def spread(seconds: float) -> dict[str, float]:
    import mpe2  # noqa: F401 (it registers the games)
    import supersuit
    from stable_baselines3 import PPO

    game = pettingzoo.make("parallel", "mpe/simple_spread")
    batch = supersuit.pettingzoo_env_to_vec_env_v1(game)
    batch = supersuit.concat_vec_envs_v1(batch, 8, num_cpus=0, base_class="stable_baselines3")
    model = PPO("MlpPolicy", batch, n_steps=256, batch_size=256, learning_rate=1e-3, device="cpu")
    speed = learn_for(model, seconds) / len(game.possible_agents)  # it counts every agent's step
    if seconds < 60:
        return {"speed": speed}
    returns = np.zeros(200)
    for episode in range(len(returns)):
        seen, _ = game.reset(seed=episode)
        while game.agents:
            actions = model.predict(np.array(list(seen.values())), deterministic=True)[0]
            seen, rewards, *_ = game.step(dict(zip(seen, actions.tolist(), strict=True)))
            returns[episode] += np.mean(list(rewards.values()))
    return {"speed": speed, "return": returns.mean(), "error": 1.97 * returns.std(ddof=1) / len(returns) ** 0.5}


def cartpole(seconds: float) -> dict[str, float]:
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    model = PPO("MlpPolicy", make_vec_env("CartPole-v1", 8), n_steps=128, batch_size=256, n_epochs=4, device="cpu")
    return {"speed": learn_for(model, seconds)}


def pgx_moves(seconds: float) -> dict[str, float]:
    import jax
    import pgx
    from pgx.experimental import auto_reset

    game, size = pgx.make("connect_four"), 4096
    step = jax.vmap(auto_reset(game.step, game.init))

    @jax.jit
    def move(state: Any, key: Any) -> Any:
        key, for_actions, for_games = jax.random.split(key, 3)
        actions = (jax.random.uniform(for_actions, (size, 7)) + state.legal_action_mask).argmax(1)
        return step(state, actions, jax.random.split(for_games, size)), key

    state, key = move(jax.vmap(game.init)(jax.random.split(jax.random.PRNGKey(0), size)), jax.random.PRNGKey(1))
    state.observation.block_until_ready()
    began, moves = time.perf_counter(), 0
    while time.perf_counter() - began < seconds:
        state, key = move(state, key)
        moves += len(state.observation.block_until_ready())
    return {"speed": moves / (time.perf_counter() - began)}


def uct(seconds: float) -> dict[str, float]:
    import pyspiel

    game = pyspiel.load_game("connect_four")
    bot = pyspiel.MCTSBot(game, pyspiel.RandomRolloutEvaluator(1, 0), 2.0, 10_000, 1000, False, 0, False)
    began, simulations = time.perf_counter(), 0
    while time.perf_counter() - began < seconds:
        bot.step(game.new_initial_state())
        simulations += 10_000
    return {"speed": simulations / (time.perf_counter() - began)}


PEERS: list[Callable[[float], dict[str, float]]] = [connect_four, spread, cartpole, pgx_moves, uct]

if __name__ == "__main__":
    print(json.dumps({peer.__name__: peer for peer in PEERS}[sys.argv[1]](float(sys.argv[2]))))
