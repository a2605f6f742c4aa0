"""Telling which convention a game follows, and curing or refusing those that are out of date."""

import importlib
import re
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from gymnasium import spaces

from arena.errors import UserError
from arena.games.adapters.base import Adapter, read_traits, start
from arena.games.adapters.gym import Gymnasium, Keyed, Tuples, listed_agents
from arena.games.adapters.open_spiel import OpenSpiel
from arena.games.adapters.plain import MANUAL, TAKES_RNG, refuse_other_styles
from arena.games.adapters.rlcard import RLCard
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
BOOKS = """A PettingZoo game sets `self.agents` in `reset`. An AECEnv also sets these there, and keeps them in `step`:
    self.agent_selection = self.agents[0]
    self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
    self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
    self.infos = {agent: {} for agent in self.agents}"""
_SIGNS_OF_MISSING_BOOKS = re.compile(r"no attribute '(rewards|_cumulative_rewards|infos|agents|agent_selection)'")
OLD_SELECTOR = (
    "It calls `agent_selector(...)`, which PettingZoo 1.25 renamed. That is bridged here; "
    "elsewhere, write AgentSelector instead of agent_selector."
)


def adapt(
    env: Any, like: GameSpec | None = None, single_player: bool | None = None, under_way: bool = False
) -> Adapter:
    """The adapter for whatever a factory returned. A description that it is `like` saves trying it out again.

    A game that is `under_way` is not reset.
    """
    import gymnasium
    import pettingzoo
    from pettingzoo.utils.conversions import turn_based_aec_to_parallel_wrapper

    if type(env) is turn_based_aec_to_parallel_wrapper:  # not every game's masks show whose turn it is
        env = env.aec_env
    if isinstance(env, pettingzoo.AECEnv):
        return TurnBased(env)
    if isinstance(env, pettingzoo.ParallelEnv):
        return Simultaneous(env)
    if hasattr(env, "new_initial_state"):
        return OpenSpiel(env)
    packages = [kind.__module__.partition(".")[0] for kind in type(env).__mro__]
    if "rlcard" in packages:
        return RLCard(env, under_way)
    if "gym" in packages:
        raise UserError(f"The factory returned a gym.Env. {OLD_API}")
    if like and like.api == Keyed.api:
        return Keyed(env, like.seats, like.turn_based)
    if hasattr(env, "reset") and hasattr(env, "step") and (isinstance(env, gymnasium.Env) or _has_spaces(env)):
        pair = [getattr(env, name, None) for name in ("observation_space", "action_space")]
        if all(isinstance(space, spaces.Tuple) for space in pair) and len(set(map(len, pair))) == 1:  # type: ignore
            if single_player is None:
                single_player = like.num_seats == 1 if like else read_traits(env).get("single_player")
            return Gymnasium(env) if single_player and len(env.action_space) > 1 else Tuples(env)
        known = (like and like.api) or hasattr(getattr(env, "unwrapped", None), "ale")  # Atari is slow to reset
        if not (known or under_way) and _answers_by_agent(env, *pair):
            return Keyed(env)
    if isinstance(env, gymnasium.Env):
        return Gymnasium(env)
    refuse_other_styles(type(env))
    if hasattr(env, "legal_moves") and hasattr(env, "play"):
        raise UserError(f"Name the class {type(env).__name__} itself. A function that makes it {TAKES_RNG}. {MANUAL}")
    # A file that is given by its path is a module whose name ends in a checksum.
    libraries = [
        name for name in packages if name not in sys.stdlib_module_names and not re.search("_[0-9a-f]{8}$", name)
    ]
    origin = f" from {libraries[-1]}, whose API is not supported" if libraries else ""
    raise UserError(
        f"The factory returned a {type(env).__name__}{origin}. It must return a pettingzoo.AECEnv or ParallelEnv, "
        "a gymnasium.Env, an RLlib MultiAgentEnv with Gymnasium's spaces, or a game of OpenSpiel or RLCard. "
        f"Or write it as a plain class, with legal_moves, play, result and observe: {MANUAL}"
    )


def with_cure(message: str) -> str:
    """An error's text, and what to change if it comes from an old or half-written API."""
    for signs, cure in ((_SIGNS_OF_THE_OLD_API, OLD_API), (_SIGNS_OF_MISSING_BOOKS, BOOKS)):
        if signs.search(message) and cure not in message:
            return f"{message}\n{cure}"
    return message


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


def _has_spaces(env: Any) -> bool:
    """Other libraries' games have a `reset` and a `step` too, which must not be called as Gymnasium's."""
    found = [getattr(env, name, None) for name in ("action_space", "action_spaces")]
    found += [space for one in found if isinstance(one, Mapping) for space in one.values()]
    return hasattr(env, "get_action_space") or any(isinstance(one, spaces.Space) for one in found)


def _answers_by_agent(env: Any, observation_space: Any, action_space: Any) -> bool:
    observation, _ = start(env, 0)
    if not isinstance(observation, Mapping):
        return False
    if not isinstance(observation_space, spaces.Dict) or observation.keys() <= set(listed_agents(env)):
        return True
    if isinstance(action_space, spaces.Dict):  # which one agent may not have
        return observation.keys() <= action_space.keys()
    return observation.keys().isdisjoint(observation_space.keys())
