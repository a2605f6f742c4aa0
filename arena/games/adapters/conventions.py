"""Telling which convention a game follows, and curing or refusing those that are out of date."""

import importlib
import re
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from gymnasium import spaces

from arena.errors import UserError
from arena.games.adapters.base import Adapter
from arena.games.adapters.gym import Gymnasium, Keyed, Tuples, listed_agents, start
from arena.games.adapters.open_spiel import OpenSpiel
from arena.games.adapters.zoo import Simultaneous, TurnBased
from arena.games.spec import GameSpec

OLD_API = """This looks like the API of the old `gym`, or of PettingZoo before 1.22. Change it to today's:
    import gymnasium as gym                       # spaces too
    def reset(self, seed=None, options=None):     # take all chance from the seed
        return observation, info
    def step(self, action):                       # `done` has become two flags
        return observation, reward, terminated, truncated, info
A ParallelEnv returns dicts of those. An AECEnv returns nothing, and sets `terminations` and `truncations`."""
_SIGNS_OF_THE_OLD_API = re.compile(
    r"expected 5, got 4|reset\(\) got an unexpected keyword argument '(seed|options)'|`reset` must return|"
    r"No module named 'gym'|no attribute '(terminations|truncations)'|gym\.spaces\."
)
OLD_SELECTOR = (
    "It calls `agent_selector(...)`, which PettingZoo 1.25 renamed. That is bridged here; "
    "elsewhere, write AgentSelector instead of agent_selector."
)


def adapt(env: Any, like: GameSpec | None = None) -> Adapter:
    """The adapter for whatever a factory returned. A description that it is `like` saves trying it out again."""
    import gymnasium
    import pettingzoo

    if isinstance(env, pettingzoo.AECEnv):
        return TurnBased(env)
    if isinstance(env, pettingzoo.ParallelEnv):
        return Simultaneous(env)
    if hasattr(env, "new_initial_state"):
        return OpenSpiel(env)
    if any(kind.__module__.partition(".")[0] == "gym" for kind in type(env).__mro__):
        raise UserError(f"The factory returned a gym.Env. {OLD_API}")
    if like and like.api == Keyed.api:
        return Keyed(env, like.seats, like.turn_based)
    if hasattr(env, "reset") and hasattr(env, "step"):
        pair = [getattr(env, name, None) for name in ("observation_space", "action_space")]
        if all(isinstance(space, spaces.Tuple) for space in pair) and len(set(map(len, pair))) == 1:  # type: ignore
            return Tuples(env)
        known = (like and like.api) or hasattr(getattr(env, "unwrapped", None), "ale")  # Atari is slow to reset
        if not known and _answers_by_agent(env, *pair):
            return Keyed(env)
    if isinstance(env, gymnasium.Env):
        return Gymnasium(env)
    raise UserError(
        f"The factory returned a {type(env).__name__}. It must return a pettingzoo.AECEnv, "
        "a pettingzoo.ParallelEnv, a gymnasium.Env, an RLlib MultiAgentEnv or an OpenSpiel game."
    )


def with_cure(message: str) -> str:
    """An error's text, and what to change if it comes from an old API."""
    outdated = _SIGNS_OF_THE_OLD_API.search(message) and OLD_API not in message
    return f"{message}\n{OLD_API}" if outdated else message


class _CallableSelector(ModuleType):
    calls = 0

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        _CallableSelector.calls += 1
        return self.AgentSelector(*arguments, **keywords)


def bridge_old_selector() -> int:
    """`from pettingzoo.utils import agent_selector` once gave a class, and now gives a module. Make that callable.

    Returns how often it has been called so far.
    """
    importlib.import_module("pettingzoo.utils.agent_selector").__class__ = _CallableSelector
    return _CallableSelector.calls


def _answers_by_agent(env: Any, observation_space: Any, action_space: Any) -> bool:
    observation, _ = start(env, 0)
    if not isinstance(observation, Mapping):
        return False
    if not isinstance(observation_space, spaces.Dict) or observation.keys() <= set(listed_agents(env)):
        return True
    if isinstance(action_space, spaces.Dict):  # which one agent may not have
        return observation.keys() <= action_space.keys()
    return observation.keys().isdisjoint(observation_space.keys())
