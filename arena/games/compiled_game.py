"""Compiled rules behind PettingZoo's two APIs, one game at a time."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from arena.common.user_code import their_traceback
from arena.errors import UserError
from arena.games.layout import make_layout
from arena.games.rule_calls import RuleCalls
from arena.games.rules import Rules, as_record


def as_game(rules: Rules, name: str = "compiled", render_mode: str | None = None) -> Any:
    return _class_of(rules.turn_based, rules.redeal, RuleCalls(rules).keeps_score)(rules, name, render_mode)


@cache
def _class_of(turn_based: bool, redraw: Callable[..., None] | None, keeps_score: bool) -> type:
    """A game says what it can do by the methods that its class has."""

    def redeal(game: Any, agent: str, rng: np.random.Generator) -> None:
        game.rules.redeal(as_record(game.states), game.possible_agents.index(agent), rng)
        if turn_based:
            game._pass_the_turn()

    methods: dict[str, Any] = {"redeal": redeal} if redraw else {}
    methods |= {"scores": lambda game: game._calls.scores(game.states)} if keeps_score else {}
    plain = _TurnBased if turn_based else _Simultaneous
    return type(plain.__name__, (plain,), methods) if methods else plain


class CompiledGame:
    """`states` holds its one state."""

    def __init__(self, rules: Rules, name: str, render_mode: str | None) -> None:
        self.rules, self._calls, self.render_mode = rules, RuleCalls(rules), render_mode
        self.possible_agents, self.action_names = list(rules.seats), rules.action_names
        self.metadata = {
            "name": name,
            "render_modes": ["rgb_array"] * bool(rules.draw) + ["ansi"] * bool(rules.show),
            "is_parallelizable": not rules.turn_based,
        }
        if rules.teams or not self._calls.pays_vector:
            self.metadata["teams"] = rules.sides.tolist()
        self.metadata |= rules.traits
        seen: spaces.Space = rules.observation_space
        if not isinstance(seen, spaces.Box):
            raise UserError(f"The observation space of compiled rules must be a Box, not {seen}.")
        self._layout = make_layout([seen], [spaces.Discrete(rules.num_actions)], True, rules.traits | {"raw": True})
        if rules.turn_based:
            seen = spaces.Dict(observation=seen, action_mask=spaces.Box(0, 1, (rules.num_actions,), np.int8))
        self.observation_spaces = dict.fromkeys(self.possible_agents, seen)
        self.action_spaces = {agent: spaces.Discrete(rules.num_actions) for agent in self.possible_agents}
        self.states, self._rng = rules.blank.copy(), np.random.default_rng()

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def render(self) -> Any:
        method = {"ansi": self.rules.show, "rgb_array": self.rules.draw}.get(self.render_mode or "")
        return method(as_record(self.states)) if method else None

    def fault_in_show(self) -> str:
        """What goes wrong when the present state is shown or drawn, or nothing."""
        for name, kind in {"show": str, "draw": np.ndarray}.items():
            try:
                if (method := getattr(self.rules, name)) and not isinstance(
                    got := method(as_record(self.states)), kind
                ):
                    return f"`{name}` must return a {kind.__name__}, but it returned {got!r:.60}."
            except Exception as error:
                return f"`{name}` failed. It is plain Python, and gets one state:\n{their_traceback(error)}"
        return ""

    def close(self) -> None:
        """Nothing is held open."""

    def take_up(self, states: np.ndarray) -> None:
        """Go on from this state."""
        self.reset()  # type: ignore[attr-defined]
        self.states[:] = states

    def _begin(self, seed: int | None) -> None:
        self._reseed()
        if seed is not None:
            self.states[:], self._rng = self.rules.blank, np.random.default_rng(seed)
            self.states["rng"] = np.random.SeedSequence(seed).generate_state(1, np.uint64)
        self._calls.start(self.states)
        while self.states["over"][0]:
            self._calls.start(self.states)
        self.agents = list(self.possible_agents)

    def _reseed(self) -> None:
        """Chance comes from an ordinary generator, so that it is no secret of the state."""
        self.states["rng"] = self._rng.bit_generator.random_raw()

    def _play(self, action: Any) -> dict[str, float]:
        """Returns the rewards."""
        before = self._calls.returns(self.states)
        self._reseed()
        self._calls.play(self.states, action)
        return dict(zip(self.possible_agents, (self._calls.returns(self.states) - before).tolist(), strict=True))

    def _look(self, agent: str) -> np.ndarray:
        row, space = np.zeros(self._layout.observation_size, self._layout.dtype), self.rules.observation_space
        self._calls.observe(self.states, self.possible_agents.index(agent), row)
        return self._layout.raw_observation(row).astype(space.dtype)


class _TurnBased(CompiledGame, AECEnv):  # type: ignore[misc]
    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self._begin(seed)
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0.0), dict.fromkeys(self.agents, 0.0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos: dict[str, Any] = {agent: {} for agent in self.agents}
        self._pass_the_turn()

    def take_up(self, states: np.ndarray) -> None:
        super().take_up(states)
        self._pass_the_turn()

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        mask = (self._mask & (agent == self.agent_selection)).astype(np.int8)
        return {"observation": self._look(agent), "action_mask": mask}

    def step(self, action: Any) -> None:
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        if not (0 <= action < self.rules.num_actions and self._mask[action]):
            raise ValueError(f"{action} is not a legal action")
        self._cumulative_rewards[self.agent_selection] = 0.0
        self.rewards = self._play(int(action))
        self.terminations = dict.fromkeys(self.agents, bool(self.states["over"][0]))
        self._pass_the_turn()
        self._accumulate_rewards()

    def _pass_the_turn(self) -> None:
        self.agent_selection = self.possible_agents[self.states["mover"][0] % len(self.possible_agents)]
        self._mask = self._calls.mask(self.states)


class _Simultaneous(CompiledGame, ParallelEnv):  # type: ignore[misc]
    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        self._begin(seed)
        return {agent: self._look(agent) for agent in self.agents}, {agent: {} for agent in self.agents}

    def observe(self, agent: str) -> np.ndarray:
        return self._look(agent)

    def step(self, actions: dict[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        agents = self.possible_agents
        rewards = self._play(np.array([actions[agent] for agent in agents], np.int64))
        over = bool(self.states["over"][0])
        self.agents = [] if over else self.agents
        observations = {agent: self._look(agent) for agent in agents}
        ends = dict.fromkeys(agents, over), dict.fromkeys(agents, False)
        return observations, rewards, *ends, {agent: {} for agent in agents}
