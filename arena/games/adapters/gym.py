"""Gymnasium's API: one agent, several in Tuple spaces, or several by name as in RLlib's MultiAgentEnv."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from arena.errors import UserError
from arena.games.adapters.base import Step, pays, start
from arena.games.adapters.masks import MaskedAdapter, flags_in, own_info
from arena.games.layout import make_layout

SCOUTING_EPISODES, SCOUTING_STEPS = 4, 50


class Gymnasium(MaskedAdapter):
    api = "Gymnasium"

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.seats = ["player_0"]
        self.observation_spaces, self.action_spaces = [env.observation_space], [env.action_space]

    def reset(self, seed: int) -> Step:
        return Step(self._views(*start(self.env, seed)))

    def step(self, actions: dict[int, Any]) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(actions[0])
        if terminated:
            return Step({}, {0: reward}, [0], infos={0: info})
        if truncated:
            return Step({}, {0: reward}, [], {0: observation}, {0: info})
        return Step(self._views(observation, info), {0: reward}, infos={0: info})

    def _views(self, observation: Any, info: Any) -> dict[int, tuple[Any, Any]]:
        return {0: (observation, self._mask("player_0", self.action_spaces[0], observation, info))}


class Tuples(MaskedAdapter):
    """Observations and actions have an entry for each agent. Rewards and end flags have one each, or one for all."""

    api = "Gymnasium, with an agent in each entry of its Tuple spaces"

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.observation_spaces, self.action_spaces = list(env.observation_space), list(env.action_space)
        self.seats = [f"player_{seat}" for seat in range(len(self.action_spaces))]
        self._idle = [_any_action(space) for space in self.action_spaces]  # for agents that have finished
        self._mask_sizes = [flags_in(space) for space in self.action_spaces]
        self.answers_each = False  # it has given a reward or a flag for each agent, which one player would not get

    def reset(self, seed: int) -> Step:
        observations, info = start(self.env, seed)
        views = {seat: self._view(seat, observations, info) for seat in range(len(self.seats))}
        return self._without_waiting(Step(views))

    def step(self, actions: dict[int, Any]) -> Step:
        actions = self._with_waiting(actions)
        joint = tuple(actions.get(seat, idle) for seat, idle in enumerate(self._idle))
        observations, rewards, terminated, truncated, info = self.env.step(joint)
        results = rewards, terminated, truncated
        self.answers_each = self.answers_each or any(map(np.ndim, results))
        rewards, terminated, truncated = map(self._for_each_seat, results)
        # One reward for all is no news to an agent that has left.
        paid = range(len(self.seats)) if np.ndim(results[0]) else actions
        step = Step(rewards={seat: rewards[seat] for seat in paid if pays(rewards[seat])})
        for seat in actions:
            step.infos[seat] = self._info_of(seat, info)
            if terminated[seat]:
                step.terminated.append(seat)
            elif truncated[seat]:
                step.truncated[seat] = observations[seat]
            else:
                step.views[seat] = self._view(seat, observations, info)
        return self._without_waiting(step)

    def _for_each_seat(self, result: Any) -> Sequence[Any]:
        entries = result if np.ndim(result) else [result] * len(self.seats)
        if len(entries) != len(self.seats):
            raise ValueError(f"`step` returned {len(entries)} rewards or flags for {len(self.seats)} agents")
        return entries

    def _info_of(self, seat: int, info: Any) -> Any:
        return own_info(info, seat, len(self.seats), self._mask_sizes[seat])

    def _view(self, seat: int, observations: Any, info: Any) -> tuple[Any, Any]:
        observation, space = observations[seat], self.action_spaces[seat]
        return observation, self._mask(seat, space, observation, self._info_of(seat, info), seat)


class Keyed(MaskedAdapter):
    """Everything is a dict by agent. Whoever gets an observation acts next, and "__all__" ends the episode.

    Such games need not list their agents, nor say that they take turns. Without `seats`, a little play finds out.
    """

    api = "RLlib MultiAgentEnv"

    def __init__(self, env: Any, seats: Sequence[str] = (), turn_based: bool = False) -> None:
        super().__init__(env)
        self._agents = {str(agent): agent for agent in listed_agents(env)}  # by seat name
        self.seats, self.turn_based = list(seats or self._agents), turn_based
        self._scouting = not seats
        if self._scouting:
            self._scout()
        self.observation_spaces = [self._space("observation", name) for name in self.seats]
        self.action_spaces = [self._space("action", name) for name in self.seats]

    def reset(self, seed: int) -> Step:
        self._last_seen: dict[int, Any] = {}  # of each agent that is in play
        self._finished: set[int] = set()
        observations, infos = start(self.env, seed)
        return self._find_movers(Step(), observations, infos)

    def step(self, actions: dict[int, Any]) -> Step:
        actions = self._with_waiting(actions)
        named = {self._agents[self.seats[seat]]: action for seat, action in actions.items()}
        observations, rewards, terminations, truncations, infos = self.env.step(named)
        step = Step(rewards={self._seat(agent): reward for agent, reward in rewards.items() if pays(reward)})
        step.infos = {seat: (infos or {}).get(agent) for seat, agent in zip(actions, named, strict=True)}
        self._last_seen |= {self._seat(agent): observation for agent, observation in observations.items()}
        for seat in sorted(self._last_seen.keys() - self._finished):
            agent = self._agents[self.seats[seat]]
            # An agent's own flags come before those for all.
            if _flag(terminations, agent) or (_flag(terminations, "__all__") and not _flag(truncations, agent)):
                step.terminated.append(seat)
            elif _flag(truncations, agent) or _flag(truncations, "__all__"):
                step.truncated[seat] = self._last_seen[seat]
        self._finished.update(step.terminated, step.truncated)
        self._find_movers(step, observations, infos)
        over = _flag(terminations, "__all__") or _flag(truncations, "__all__")
        if not (step.views or over) and self._last_seen.keys() - self._finished:
            raise ValueError('nobody got an observation, but the episode goes on; give one, or set "__all__"')
        return step

    def join(self, given: dict[int, Any] | None = None) -> dict[int, Any]:
        self._agents = {name: name for name in self.seats} | self._agents
        self._last_seen, self._finished = {seat: view[0] for seat, view in (given or {}).items()}, set()
        return super().join(given)

    def observe(self, seat: int) -> Any:
        """The last that it was given: such a game cannot be asked."""
        return self._last_seen.get(seat)

    def _find_movers(self, step: Step, observations: dict[Any, Any], infos: Any) -> Step:
        for agent, observation in observations.items():
            if (seat := self._seat(agent)) not in self._finished:
                space = self._space("action", str(agent)) if self._scouting else self.action_spaces[seat]
                step.views[seat] = observation, self._mask(agent, space, observation, (infos or {}).get(agent))
                self._last_seen[seat] = observation
        step.views = dict(sorted(step.views.items()))
        return step if self._scouting else self._without_waiting(step)

    def _seat(self, agent: Any) -> int:
        self._agents[name := str(agent)] = agent
        if name not in self.seats:
            if not self._scouting:
                raise ValueError(f"{agent!r} takes part but is not in `possible_agents`; list every agent there")
            self.seats.append(name)
        return self.seats.index(name)

    def _scout(self) -> None:
        listed, most_movers, rng = len(self.seats), 0, np.random.default_rng(0)
        for seed in range(SCOUTING_EPISODES):
            views = self.reset(seed).views
            for _ in range(SCOUTING_STEPS):
                most_movers = max(most_movers, len(views))
                if not views:
                    break
                spaces_now = {seat: self._space("action", self.seats[seat]) for seat in views}
                views = self.step({seat: _any_action(spaces_now[seat], views[seat][1], rng) for seat in views}).views
        self.seats[listed:] = sorted(self.seats[listed:], key=_in_order)
        self._scouting, self.turn_based = False, most_movers == 1 and len(self.seats) > 1

    def _space(self, kind: str, name: str) -> spaces.Space:
        for env in (self.env, getattr(self.env, "unwrapped", self.env)):
            for found in (getattr(env, f"{kind}_spaces", None), getattr(env, f"{kind}_space", None)):
                if isinstance(found, Mapping) and name in (by_name := {str(key): found[key] for key in found}):
                    return by_name[name]
                if isinstance(found, spaces.Space):
                    return found
            if callable(ask := getattr(env, f"get_{kind}_space", None)):
                return ask(self._agents.get(name, name))
        raise UserError(f"{name} has no {kind} space. Set `{kind}_spaces` to a dict by agent, or one `{kind}_space`.")


def listed_agents(env: Any) -> list[Any]:
    """The agents that a game names, under any of the attributes that RLlib has used."""
    inner = getattr(env, "unwrapped", env)
    for name in ("possible_agents", "_agent_ids", "action_spaces", "agents"):
        agents = getattr(inner, name, None)
        if isinstance(agents, list | tuple | set | Mapping) and agents and all(type(a) in (str, int) for a in agents):
            return sorted(agents, key=_in_order) if isinstance(agents, set) else list(agents)
    return []


def _in_order(agent: Any) -> tuple[str, int, str]:
    return str(agent).rstrip("0123456789"), len(str(agent)), str(agent)


def _flag(flags: Any, key: Any) -> bool:
    """A wrapper such as TimeLimit gives one flag in place of the dict."""
    return bool(flags.get(key) if isinstance(flags, Mapping) else flags)


def _any_action(space: spaces.Space, mask: Any = None, rng: np.random.Generator | None = None) -> Any:
    space = copy.copy(space)  # the game may draw from its own
    space.seed(int(rng.integers(2**31)) if rng else 0)
    if mask is None or not rng:
        return space.sample()
    layout = make_layout([spaces.Discrete(1)], [space], True, {"masks": [mask]})
    return layout.read_action(0, layout.random_actions(layout.rows([(0, (0, mask))])[1], rng)[0])
