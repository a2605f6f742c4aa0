"""The built-in games as PettingZoo environments: `env("connect_four")` and `parallel_env("tennis_2t1p")`."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numba import njit
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import parallel_to_aec

from arena.errors import UserError, did_you_mean
from arena.games.probe import describe
from arena.games.rules import NOBODY, legal, observe, play, start
from arena.games.sources import BUILT_IN, make_built_in


def env(env_id: str, render_mode: str | None = None, **kwargs: Any) -> AECEnv:
    """Any built-in game, through the turn-based API."""
    game = _TurnBased(env_id, render_mode, kwargs)
    return game if game.rules.turn_based else parallel_to_aec(parallel_env(env_id, render_mode, **kwargs))


def parallel_env(env_id: str, render_mode: str | None = None, **kwargs: Any) -> ParallelEnv:
    """A simultaneous built-in game, through the parallel API."""
    game = _Simultaneous(env_id, render_mode, kwargs)
    if game.rules.turn_based:
        raise UserError(f"{env_id} is turn-based. Use env({env_id!r}).")
    return game


class _Game:
    def __init__(self, env_id: str, render_mode: str | None, kwargs: dict[str, Any]) -> None:
        if env_id not in BUILT_IN:
            raise UserError(f"{env_id} is not a built-in game.{did_you_mean(env_id, BUILT_IN)}")
        self.rules, self.render_mode = make_built_in(env_id, kwargs), render_mode
        self.possible_agents = list(self.rules.seats)
        self.metadata = {
            "name": env_id,
            "render_modes": ["rgb_array", *(["ansi"] if self.rules.show else [])],
            "is_parallelizable": not self.rules.turn_based,
            "competitive": True,
            "perfect_information": True,
        }
        seen: spaces.Space = self.rules.observation_space
        if self.rules.turn_based:
            seen = spaces.Dict(observation=seen, action_mask=spaces.Box(0, 1, (self.rules.num_actions,), np.int8))
        self.observation_spaces = dict.fromkeys(self.possible_agents, seen)
        self.action_spaces = {agent: spaces.Discrete(self.rules.num_actions) for agent in self.possible_agents}
        self._layout = describe(env_id, kwargs).layout
        self._states = self.rules.blank.copy()
        self._states["rng"] = np.random.SeedSequence().generate_state(1, np.uint64)

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def render(self) -> Any:
        if self.render_mode == "ansi" and self.rules.show:
            return self.rules.show(self._states[0])
        return self.rules.draw(self._states[0]) if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        """Nothing is held open."""

    def _begin(self, seed: int | None) -> None:
        if seed is not None:
            self._states[:] = self.rules.blank
            self._states["rng"] = np.random.SeedSequence(seed).generate_state(1, np.uint64)
        _start(self._states)
        self.agents = list(self.possible_agents)

    def _look(self, agent: str) -> np.ndarray:
        row = np.zeros(self._layout.observation_size, self._layout.dtype)
        _observe(self._states, self.possible_agents.index(agent), row)
        return self._layout.raw_observation(row)

    def _payoffs(self) -> dict[str, float]:
        winner = self._states[0]["winner"]
        payoffs = [0.0 if winner == NOBODY else 1.0 if team == winner else -1.0 for team in self.rules.teams]
        return dict(zip(self.possible_agents, payoffs, strict=True))


class _TurnBased(_Game, AECEnv):  # type: ignore[misc]
    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self._begin(seed)
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0.0), dict.fromkeys(self.agents, 0.0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos: dict[str, Any] = {agent: {} for agent in self.agents}
        self.agent_selection = self.possible_agents[self._states[0]["mover"]]

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        bits = _legal(self._states) if agent == self.agent_selection else 0
        mask = (bits >> np.arange(self.rules.num_actions) & 1).astype(np.int8)
        return {"observation": self._look(agent), "action_mask": mask}

    def step(self, action: Any) -> None:
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        if not (0 <= action < self.rules.num_actions and _legal(self._states) >> int(action) & 1):
            raise ValueError(f"{action} is not a legal action")
        _play(self._states, int(action))
        self.rewards = self._payoffs()
        self.terminations = dict.fromkeys(self.agents, bool(self._states[0]["over"]))
        self.agent_selection = self.possible_agents[self._states[0]["mover"]]
        self._accumulate_rewards()


class _Simultaneous(_Game, ParallelEnv):  # type: ignore[misc]
    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        self._begin(seed)
        return {agent: self._look(agent) for agent in self.agents}, {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        agents = self.possible_agents
        _play(self._states, np.array([actions[agent] for agent in agents], np.int64))
        over = bool(self._states[0]["over"])
        self.agents = [] if over else self.agents
        observations = {agent: self._look(agent) for agent in agents}
        ends = dict.fromkeys(agents, over), dict.fromkeys(agents, False)
        return observations, self._payoffs(), *ends, {agent: {} for agent in agents}


@njit(cache=True)
def _start(states: np.ndarray) -> None:
    start(states[0])


@njit(cache=True)
def _play(states: np.ndarray, action: Any) -> None:
    play(states[0], action)


@njit(cache=True)
def _legal(states: np.ndarray) -> int:
    return legal(states[0])


@njit(cache=True)
def _observe(states: np.ndarray, seat: int, out: np.ndarray) -> None:
    observe(states[0], seat, out)
