"""Wrappers that give each episode of a user's game an opponent from a curriculum, and report how it went."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from pettingzoo import ParallelEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper, BaseWrapper

from arena.play.matches import outcome
from arena.train.sharing import SharedCurriculum


def with_opponents(env: Any, curriculum: Any, batch: int = 4, episodes: int = 32, learner: Any = None) -> Any:
    """Wrap a game so that each reset draws an opponent, whose id is every agent's `info["task"]`.

    Draws come from `batch` opponents at a time, and that batch is drawn again every so many `episodes`, and whenever an
    agent has been added. If `learner` names an agent, or its team, each finished episode's result goes to the
    curriculum. In a Gymnasium game `learner` is True, and the return's sign is the result.
    """
    if isinstance(env, gymnasium.Env):
        return _GymnasiumTasks(env, _Tasks(curriculum, batch, episodes, [None] if learner else []))
    team = [] if learner is None else learner if isinstance(learner, list | set) else [learner]
    if team and not set(team) < set(env.possible_agents):
        raise ValueError(f"learner is {learner!r}, but it must be one or some of {env.possible_agents}")
    wrapper = _ParallelTasks if isinstance(env, ParallelEnv) else _TurnBasedTasks
    return wrapper(env, _Tasks(curriculum, batch, episodes, list(team)))


class _Tasks:
    def __init__(self, curriculum: Any, size: int, episodes: int, team: list[Any]) -> None:
        if not isinstance(curriculum, SharedCurriculum):  # vectorisers copy a game, and a copy would miss new agents
            curriculum = curriculum.shared()
        self.curriculum, self.size, self.episodes, self.team, self.resets = curriculum, size, episodes, team, 0
        self.known = 0  # agents, when the batch was drawn
        self.returns: dict[Any, float] | None = None  # of an episode that is yet to be reported

    def draw(self) -> None:
        if (count := len(self.curriculum)) != self.known or self.resets % self.episodes == 0:
            self.batch, self.known = self.curriculum.sample(self.size), count
        self.current = self.batch[self.resets % self.size]
        self.resets += 1
        self.returns = defaultdict(float) if self.team else None

    def count(self, rewards: Mapping[Any, Any], is_over: bool, agents: list[Any]) -> None:
        if self.returns is None:
            return
        for agent, reward in rewards.items():
            self.returns[agent] += float(reward)
        if is_over:
            own = np.mean([self.returns[agent] for agent in self.team])
            theirs = np.mean([self.returns[agent] for agent in agents if agent not in self.team] or [0.0])
            self.returns = None
            self.curriculum.update_winrate(self.current, float(outcome(np.array(own), np.array(theirs))))

    def label(self, infos: dict[Any, dict]) -> dict[Any, dict]:
        return {agent: {**info, "task": self.current} for agent, info in infos.items()}


class _Wrapper:
    def __init__(self, env: Any, tasks: _Tasks) -> None:
        super().__init__(env)  # type: ignore[call-arg]
        self.tasks = tasks


class _TurnBasedTasks(_Wrapper, BaseWrapper):
    @property
    def infos(self) -> dict[Any, dict]:  # type: ignore[override]
        return self.tasks.label(self.env.infos)

    def reset(self, seed: int | None = None, options: dict | None = None) -> None:
        self.tasks.draw()
        super().reset(seed=seed, options=options)

    def step(self, action: Any) -> None:
        env = self.env
        was_live = not self._has_ended(env.agent_selection)  # a finished agent's step pays nothing new
        super().step(action)
        self.tasks.count(env.rewards if was_live else {}, all(map(self._has_ended, env.agents)), env.possible_agents)

    def _has_ended(self, agent: Any) -> bool:
        return self.env.terminations.get(agent, True) or self.env.truncations.get(agent, True)


class _ParallelTasks(_Wrapper, BaseParallelWrapper):
    def reset(self, seed: int | None = None, options: dict | None = None) -> Any:
        self.tasks.draw()
        observations, infos = super().reset(seed=seed, options=options)
        return observations, self.tasks.label(infos)

    def step(self, actions: dict) -> Any:
        observations, rewards, terminations, truncations, infos = super().step(actions)
        is_over = all(terminations.get(agent) or truncations.get(agent) for agent in self.env.agents)
        self.tasks.count(rewards, is_over, self.env.possible_agents)
        return observations, rewards, terminations, truncations, self.tasks.label(infos)


class _GymnasiumTasks(_Wrapper, gymnasium.Wrapper):
    def reset(self, *, seed: int | None = None, options: dict | None = None) -> Any:
        self.tasks.draw()
        observation, info = super().reset(seed=seed, options=options)
        return observation, {**info, "task": self.tasks.current}

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = super().step(action)
        self.tasks.count({None: reward}, terminated or truncated, [])
        return observation, reward, terminated, truncated, {**info, "task": self.tasks.current}
