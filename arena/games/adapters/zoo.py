"""PettingZoo's two APIs."""

from typing import Any

import numpy as np
from gymnasium import spaces

from arena.errors import UserError
from arena.games.adapters.base import Step, layers, pays, start
from arena.games.adapters.masks import MaskedAdapter


class _PettingZoo(MaskedAdapter):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.agents = list(getattr(env, "possible_agents", None) or ())
        if not self.agents:
            raise UserError("The game has no `possible_agents`. List there every agent that can ever take part.")
        self.seats = [str(agent) for agent in self.agents]
        self.observation_spaces, self.action_spaces = self._spaces("observation"), self._spaces("action")
        self._seat_of = {agent: seat for seat, agent in enumerate(self.agents)}
        self._last_seen: dict[int, Any] = {}  # stands in for a last observation that the game does not give

    def _spaces(self, kind: str) -> list[spaces.Space]:
        ask = getattr(self.env, f"{kind}_space")
        try:
            if callable(ask):
                return [ask(agent) for agent in self.agents]
        except AttributeError as error:
            if f"'{kind}_spaces'" not in str(error):  # which PettingZoo's own method falls back on
                raise
        raise UserError(f"The game needs a method `{kind}_space(self, agent)` that returns a Gymnasium space. Add it.")

    def seat(self, agent: Any) -> int:
        try:
            return self._seat_of[agent]
        except KeyError:
            raise ValueError(f"{agent!r} takes part but is not in `possible_agents`; add it there") from None

    def view_of(self, seat: int) -> tuple[Any, Any] | None:
        if not self.can_be_asked:
            return None
        agent, step = self.agents[seat], Step()
        self._show(step, agent, self.env.observe(agent), getattr(self.env, "infos", {}).get(agent))
        return step.views[seat]

    def _show(self, step: Step, agent: Any, observation: Any, info: Any) -> None:
        seat = self.seat(agent)
        row = None if self.turn_based else seat
        step.views[seat] = observation, self._mask(agent, self.action_spaces[seat], observation, info, row)
        self._last_seen[seat] = observation


class _Accounts:
    """`rewards` pays each seat on the move that earned it. At the seat's turn, what `last()` reports has the last word.

    The exceptions are games whose `last()` never reports anything, and those where it reports the episode's total.
    """

    def __init__(self, notes: set[str]) -> None:
        self._notes, self._largest = notes, 0.0
        self._reports = self._has_differed = False

    def open(self, seats: int) -> None:
        self._since_turn, self._total = [0.0] * seats, [0.0] * seats

    def credit(self, seat: int, amount: float) -> None:
        self._since_turn[seat] += amount
        self._total[seat] += amount
        self._largest = max(self._largest, abs(amount))

    def still_owed(self, seat: int, reported: float) -> float:
        if reported == self._since_turn[seat] == 0:  # as on most moves
            return 0.0
        owed, self._since_turn[seat] = reported - self._since_turn[seat], 0.0
        self._reports |= reported != 0
        rounding = 1e-5 * max(self._largest, abs(reported))
        if abs(owed) <= rounding or not self._reports:
            return 0.0
        if not self._has_differed and abs(reported - self._total[seat]) <= rounding:
            self._notes.add(
                "`last()` reports old rewards again; training counts each once. "
                "Start `step` with `self._cumulative_rewards[agent] = 0`."
            )
            return 0.0
        self._has_differed = True
        self._total[seat] += owed
        return owed


class TurnBased(_PettingZoo):
    api, turn_based, can_be_asked = "PettingZoo AEC", True, True

    def __init__(self, env: Any) -> None:
        from pettingzoo.utils import wrappers

        # These only check for illegal calls, which are never made, and they double the cost of a move.
        checks = wrappers.OrderEnforcingWrapper, wrappers.AssertOutOfBoundsWrapper, wrappers.TerminateIllegalWrapper
        while type(env) in checks:
            env = env.env
        super().__init__(env)
        self._accounts = _Accounts(self.notes)
        lasts = [type(layer).last for layer in layers(env) if hasattr(type(layer), "last")]
        self._has_own_last = not all(last.__module__.startswith("pettingzoo.") for last in lasts)

    def reset(self, seed: int) -> Step:
        self.env.reset(seed=seed)
        self._accounts.open(len(self.seats))
        self._present, self._last_seen = list(self.env.agents), {}
        return self._find_mover(Step())

    def join(self, given: dict[int, Any] | None = None) -> dict[int, Any]:
        env, step = self.env, Step()
        self._accounts.open(len(self.seats))
        for agent, amount in getattr(env, "_cumulative_rewards", {}).items():
            self._accounts.credit(self.seat(agent), _amount(amount))
        self._present, agent = list(env.agents), env.agent_selection
        if env.agents and not (env.terminations[agent] or env.truncations[agent]):
            self._accounts.still_owed(self.seat(agent), self._reported(agent) or 0.0)  # as its turn has come
            self._show(step, agent, env.observe(agent), env.infos.get(agent))
        return step.views

    def step(self, actions: dict[int, Any]) -> Step:
        ((mover, action),) = actions.items()
        self.env.step(action)
        rewards = {self.seat(agent): reward for agent, reward in self.env.rewards.items() if pays(reward)}
        for seat, reward in rewards.items():
            self._accounts.credit(seat, _amount(reward))
        return self._find_mover(Step(rewards=rewards, infos={mover: self.env.infos.get(self.agents[mover])}))

    def observe(self, seat: int) -> Any:
        fields = vars(getattr(self.env, "unwrapped", self.env))
        if emptied := fields.get("agents") == []:
            fields["agents"] = list(self.agents)  # many games look a seat up there
        try:
            return self.env.observe(self.agents[seat])
        except (KeyError, ValueError, IndexError):  # some forget an agent once it has finished
            return None
        finally:
            if emptied:
                fields["agents"] = []

    def _find_mover(self, step: Step) -> Step:
        env, finished = self.env, []
        # Some games add this move's rewards again as each finished agent leaves, so they are read before any does.
        paid = {}
        if step.rewards and not self._has_own_last:
            paid = {seat: self._reported(self.agents[seat]) for seat in step.rewards}
        while env.agents:
            agent = env.agent_selection
            if agent in finished:
                if all(env.terminations[other] or env.truncations[other] for other in env.agents):
                    break
                raise ValueError(
                    f"{agent} is finished but keeps the turn; call `self._was_dead_step(action)` in `step`"
                )
            self._settle(step, agent, paid)
            if not (env.terminations[agent] or env.truncations[agent]):
                self._show(step, agent, env.observe(agent), env.infos.get(agent))
                break
            self._finish(step, agent)
            finished.append(agent)
            env.step(None)
        if not step.views or len(env.agents) != len(self._present):
            for agent in self._present:  # the game may have dropped them itself
                if agent not in finished and not (step.views and agent in env.agents):
                    self._settle(step, agent, paid)
                    self._finish(step, agent)
            self._present = list(env.agents)
        return step

    def _reported(self, agent: Any) -> float | None:
        if self._has_own_last and agent == self.env.agent_selection and self.env.agents:
            return _amount(self.env.last()[1])
        reported = getattr(self.env, "_cumulative_rewards", {}).get(agent)
        return None if reported is None else _amount(reported)

    def _settle(self, step: Step, agent: Any, paid: dict[int, float | None]) -> None:
        seat = self.seat(agent)
        reported = paid[seat] if seat in paid else self._reported(agent)
        if reported is not None and (owed := self._accounts.still_owed(seat, reported)):
            step.rewards[seat] = step.rewards.get(seat, 0) + owed

    def _finish(self, step: Step, agent: Any) -> None:
        seat = self.seat(agent)
        if self.env.truncations.get(agent) and not self.env.terminations.get(agent):
            observation = self.observe(seat)
            if observation is not None or seat in self._last_seen:
                step.truncated[seat] = self._last_seen[seat] if observation is None else observation
                return
        step.terminated.append(seat)


class Simultaneous(_PettingZoo):
    api = "PettingZoo Parallel"

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.can_be_asked = hasattr(type(env), "observe")  # which the API does not call for

    def join(self, given: dict[int, Any] | None = None) -> dict[int, Any]:
        self._finished: set[Any] = set()
        views = {seat: view for seat, view in super().join(given).items() if self.agents[seat] in self.env.agents}
        self._last_seen = {seat: view and view[0] for seat, view in views.items()}
        return self._without_waiting(Step(views)).views if all(views.values()) else views

    def reset(self, seed: int) -> Step:
        self._finished = set()
        return self._find_movers(Step(), *start(self.env, seed))

    def step(self, actions: dict[int, Any]) -> Step:
        actions = self._with_waiting(actions)
        named = {self.agents[seat]: action for seat, action in actions.items()}
        observations, rewards, terminations, truncations, infos = self.env.step(named)
        step = Step(rewards={self.seat(agent): reward for agent, reward in rewards.items() if pays(reward)})
        step.infos = {seat: (infos or {}).get(self.agents[seat]) for seat in actions}
        present = set(self.env.agents)
        self._finished &= present  # an agent that has left may come back
        for agent, seat in zip(named, actions, strict=True):
            if truncations.get(agent) and not terminations.get(agent):
                step.truncated[seat] = observations.get(agent, self._last_seen[seat])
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
                self._show(step, agent, observations[agent], (infos or {}).get(agent))
        return self._without_waiting(step)


def _amount(reward: Any) -> float:
    return float(np.sum(reward) if isinstance(reward, (np.ndarray, list, tuple)) else reward)
