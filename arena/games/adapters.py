"""One Python game at a time: PettingZoo's two APIs, Gymnasium and OpenSpiel, all made to look alike."""

import random
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from arena.errors import UserError
from arena.games.layout import find_mask

# What a game may say about itself in `metadata`.
DECLARED_TRAITS = ("competitive", "perfect_information", "teams", "mirrored")
_NUMBERS = (int, float, np.number)


@dataclass(slots=True)
class Step:
    """What happened, by seat. The episode is over when nobody is left to act."""

    views: dict[int, tuple[Any, Any]] = field(default_factory=dict)  # who acts now: (observation, mask or None)
    rewards: dict[int, float] = field(default_factory=dict)
    terminated: list[int] = field(default_factory=list)
    truncated: dict[int, Any] = field(default_factory=dict)  # to the seat's last observation
    infos: dict[int, Any] = field(default_factory=dict)  # of those who just moved


class Adapter(ABC):
    env: Any
    seats: list[str]
    observation_spaces: list[spaces.Space]
    action_spaces: list[spaces.Space]
    turn_based: bool
    traits: dict[str, Any]

    @abstractmethod
    def reset(self, seed: int) -> Step: ...

    @abstractmethod
    def step(self, actions: dict[int, Any]) -> Step: ...

    def render(self) -> Any:
        return self.env.render() if getattr(self.env, "render_mode", None) in ("rgb_array", "ansi") else None

    def observe(self, seat: int) -> Any:
        """The seat's observation now, where the game gives one at any time."""
        return None

    def text(self, seat: int) -> str | None:
        """The game's own view for a person in this seat: `view(agent)`, if it has one."""
        view = getattr(getattr(self.env, "unwrapped", None), "view", None)
        return str(view(self.seats[seat])) if callable(view) else None

    def move_names(self, seat: int, actions: list[int]) -> list[str] | None:
        """From the game's `action_names`, a list or a function of the action, if it has them."""
        names = getattr(getattr(self.env, "unwrapped", None), "action_names", None)
        return names and [names(action) if callable(names) else names[action] for action in actions]

    def position(self) -> Any:
        raise UserError("This game's state cannot be copied.")

    def close(self) -> None:
        self.env.close()


def _pays(reward: Any) -> bool:
    """False only for a plain zero; anything odd goes on to be checked where the seat can be named."""
    return not (isinstance(reward, _NUMBERS) and reward == 0)


def _read_traits(env: Any) -> dict[str, Any]:
    metadata = getattr(env, "metadata", None) or {}
    traits = {key: metadata[key] for key in DECLARED_TRAITS if key in metadata}
    inner = getattr(env, "unwrapped", env)
    if hasattr(inner, "ale"):
        traits["atari_frame_skip"] = 4 if getattr(inner, "_frameskip", 1) == 1 else 1
    return traits


class _PettingZoo(Adapter):
    def __init__(self, env: Any) -> None:
        self.env = env
        self.agents = list(getattr(env, "possible_agents", None) or ())
        if not self.agents:
            raise UserError("The game has no `possible_agents`. List there every agent that can ever take part.")
        self.seats = [str(agent) for agent in self.agents]
        self.observation_spaces = [env.observation_space(agent) for agent in self.agents]
        self.action_spaces = [env.action_space(agent) for agent in self.agents]
        self.traits = _read_traits(env)
        self._seat_of = {agent: seat for seat, agent in enumerate(self.agents)}

    def seat(self, agent: Any) -> int:
        try:
            return self._seat_of[agent]
        except KeyError:
            raise ValueError(f"{agent!r} takes part but is not in `possible_agents`; add it there") from None


class TurnBased(_PettingZoo):
    turn_based = True

    def __init__(self, env: Any) -> None:
        from pettingzoo.utils import wrappers

        # These only check for illegal calls, which are never made, and they double the cost of a move.
        checks = wrappers.OrderEnforcingWrapper, wrappers.AssertOutOfBoundsWrapper, wrappers.TerminateIllegalWrapper
        while type(env) in checks:
            env = env.env
        super().__init__(env)
        self._paid = False

    def reset(self, seed: int) -> Step:
        self.env.reset(seed=seed)
        return self._find_mover(Step())

    def step(self, actions: dict[int, Any]) -> Step:
        ((mover, action),) = actions.items()
        self.env.step(action)
        # `rewards`, unlike `last()`, pays every seat on the move that earned it, and never twice.
        rewards = {self.seat(agent): reward for agent, reward in self.env.rewards.items() if _pays(reward)}
        self._paid = self._paid or bool(rewards)
        if not self._paid and any(getattr(self.env, "_cumulative_rewards", {}).values()):
            raise ValueError("`last()` reports rewards that `rewards` never held; set `self.rewards` in `step`")
        return self._find_mover(Step(rewards=rewards, infos={mover: self.env.infos.get(self.agents[mover])}))

    def observe(self, seat: int) -> Any:
        try:
            return self.env.observe(self.agents[seat])
        except (KeyError, ValueError, IndexError):  # some games forget an agent once it has finished
            return None

    def _find_mover(self, step: Step) -> Step:
        env = self.env
        while env.agents:
            agent = env.agent_selection
            seat = self.seat(agent)
            if seat in step.terminated or seat in step.truncated:
                if all(env.terminations[other] or env.truncations[other] for other in env.agents):
                    step.terminated += [self.seat(other) for other in env.agents if env.terminations[other]]
                    break
                raise ValueError(
                    f"{agent} is finished but keeps the turn; call `self._was_dead_step(action)` in `step`"
                )
            if env.terminations[agent]:
                step.terminated.append(seat)
            elif env.truncations[agent]:
                step.truncated[seat] = env.observe(agent)
            else:
                observation = env.observe(agent)
                step.views[seat] = observation, find_mask(observation, env.infos.get(agent))
                break
            env.step(None)
        return step


class Simultaneous(_PettingZoo):
    turn_based = False

    def reset(self, seed: int) -> Step:
        result = self.env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise ValueError("`reset` must return (observations, infos)")
        self._finished: set[Any] = set()
        return self._find_movers(Step(), *result)

    def step(self, actions: dict[int, Any]) -> Step:
        named = {self.agents[seat]: action for seat, action in actions.items()}
        observations, rewards, terminations, truncations, infos = self.env.step(named)
        step = Step(rewards={self.seat(agent): reward for agent, reward in rewards.items() if _pays(reward)})
        step.infos = {seat: (infos or {}).get(self.agents[seat]) for seat in actions}
        present = set(self.env.agents)
        self._finished &= present  # an agent that has left may come back
        for agent, seat in zip(named, actions, strict=True):
            if truncations.get(agent) and not terminations.get(agent):
                if agent not in observations:
                    raise ValueError(f"{agent} was truncated without a last observation; return one from that `step`")
                step.truncated[seat] = observations[agent]
            elif terminations.get(agent) or agent not in present:
                step.terminated.append(seat)
            else:
                continue
            if agent in present:
                self._finished.add(agent)
        return self._find_movers(step, observations, infos)

    def _find_movers(self, step: Step, observations: dict[Any, Any], infos: dict[Any, Any]) -> Step:
        for agent in self.env.agents:
            if agent not in self._finished:
                if agent not in observations:
                    raise ValueError(f"{agent} is in `agents` but got no observation")
                observation = observations[agent]
                step.views[self.seat(agent)] = observation, find_mask(observation, (infos or {}).get(agent))
        return step


class Gymnasium(Adapter):
    turn_based = False

    def __init__(self, env: Any) -> None:
        self.env, self.seats = env, ["player_0"]
        self.observation_spaces, self.action_spaces = [env.observation_space], [env.action_space]
        self.traits = _read_traits(env)

    def reset(self, seed: int) -> Step:
        observation, info = self.env.reset(seed=seed)
        return Step({0: (observation, find_mask(observation, info))})

    def step(self, actions: dict[int, Any]) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(actions[0])
        if terminated:
            return Step({}, {0: reward}, [0], infos={0: info})
        if truncated:
            return Step({}, {0: reward}, [], {0: observation}, {0: info})
        return Step({0: (observation, find_mask(observation, info))}, {0: reward}, infos={0: info})


class OpenSpiel(Adapter):
    def __init__(self, game: Any) -> None:
        self.env, self._rng, self._actions = game, random.Random(), game.num_distinct_actions()
        kind = game.get_type()
        if kind.dynamics.name == "MEAN_FIELD":
            raise UserError("Mean-field games are not supported. Choose a sequential or simultaneous game.")
        if kind.provides_information_state_tensor:
            self._tensor, shape = "information_state_tensor", game.information_state_tensor_shape()
        elif kind.provides_observation_tensor:
            self._tensor, shape = "observation_tensor", game.observation_tensor_shape()
        else:
            raise UserError(
                f"OpenSpiel's {kind.short_name} gives no tensor for a network to read. Choose another game."
            )
        self.seats = [f"player_{seat}" for seat in range(game.num_players())]
        self.turn_based = kind.dynamics.name == "SEQUENTIAL"
        self.traits = {
            "perfect_information": kind.information.name == "PERFECT_INFORMATION",
            "starts_alike": kind.chance_mode.name == "DETERMINISTIC",
            "planes": shape if len(shape) == 3 and min(shape[1:]) >= 3 else None,
        }
        if kind.utility.name != "GENERAL_SUM":
            self.traits["competitive"] = kind.utility.name != "IDENTICAL" and len(self.seats) > 1
        self.observation_spaces = [spaces.Box(-np.inf, np.inf, (int(np.prod(shape)),), np.float32)] * len(self.seats)
        self.action_spaces = [spaces.Discrete(game.num_distinct_actions())] * len(self.seats)

    def reset(self, seed: int) -> Step:
        self._rng.seed(seed)
        self.state = self.env.new_initial_state()
        self._returns = [0.0] * len(self.seats)
        return self._find_movers()

    def step(self, actions: dict[int, Any]) -> Step:
        if self.state.is_simultaneous_node():
            self.state.apply_actions([actions.get(seat, 0) for seat in range(len(self.seats))])
        else:
            self.state.apply_action(*actions.values())
        return self._find_movers()

    def estimated_histories(self) -> float:
        """Knuth's estimate of the size of the game's tree; infinite where it cannot be walked."""
        if not self.turn_based or self.env.get_type().chance_mode.name == "SAMPLED_STOCHASTIC":
            return np.inf
        rng, total, walks = random.Random(0), 0.0, 200
        for _ in range(walks):
            state, width = self.env.new_initial_state(), 1.0
            while actions := state.legal_actions():
                width *= len(actions)
                total += width
                if total > 1e12 or state.move_number() > 200:
                    return np.inf
                state.apply_action(rng.choice(actions))
        return total / walks

    def look(self, state: Any, seat: int) -> tuple[np.ndarray, np.ndarray]:
        """The observation and mask of a seat in any state of this game."""
        mask = np.zeros(self._actions, np.int8)
        mask.put(state.legal_actions(seat), 1)
        return np.array(getattr(state, self._tensor)(seat), np.float32), mask

    def _find_movers(self) -> Step:
        state = self.state
        while state.is_chance_node():
            chance = self._rng.random()
            for outcome, probability in state.chance_outcomes():  # noqa: B007 (rounding leaves the last outcome)
                chance -= probability
                if chance < 0:
                    break
            state.apply_action(outcome)
        before, self._returns = self._returns, state.returns()
        step = Step(rewards={seat: now - before[seat] for seat, now in enumerate(self._returns) if now != before[seat]})
        if state.is_terminal():
            step.terminated = list(range(len(self.seats)))
        elif state.is_simultaneous_node():
            step.views = {seat: self.look(state, seat) for seat in range(len(self.seats)) if state.legal_actions(seat)}
        else:
            step.views = {state.current_player(): self.look(state, state.current_player())}
        return step

    def text(self, seat: int) -> str:
        kind = self.env.get_type()
        if self.traits["perfect_information"]:
            return str(self.state).rstrip()
        if kind.provides_information_state_string:
            return self.state.information_state_string(seat)
        if kind.provides_observation_string:
            return self.state.observation_string(seat)
        return str(self.look(self.state, seat)[0])

    def move_names(self, seat: int, actions: list[int]) -> list[str]:
        return [self.state.action_to_string(seat, action) for action in actions]

    def position(self) -> Any:
        return self.state.clone()

    def close(self) -> None:
        """OpenSpiel holds nothing to release."""


def adapt(env: Any) -> Adapter:
    """The adapter for whatever a factory returned."""
    import gymnasium
    import pettingzoo

    if isinstance(env, pettingzoo.AECEnv):
        return TurnBased(env)
    if isinstance(env, pettingzoo.ParallelEnv):
        return Simultaneous(env)
    if isinstance(env, gymnasium.Env):
        return Gymnasium(env)
    if hasattr(env, "new_initial_state"):
        return OpenSpiel(env)
    raise UserError(
        f"The factory returned a {type(env).__name__}. It must return a pettingzoo.AECEnv, "
        "a pettingzoo.ParallelEnv, a gymnasium.Env or an OpenSpiel game."
    )
