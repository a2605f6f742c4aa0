"""OpenSpiel's games, called directly."""

import contextlib
import importlib
import itertools
import random
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from arena.errors import UserError, import_extra
from arena.games.adapters.base import Adapter, Step
from arena.games.adapters.spiel_views import view_of
from arena.games.views import Fields

_SEED_PARAMETERS = ("rng_seed", "seed")


class OpenSpiel(Adapter):
    api, mask_source = "OpenSpiel", "the state's legal_actions_mask()"

    def __init__(self, game: Any) -> None:
        super().__init__(game)
        self._rng, self._actions = random.Random(), game.num_distinct_actions()
        self.outcomes: list[int] = []  # of chance, from a log: each is taken in turn, as long as it is possible
        kind = game.get_type()
        if kind.dynamics.name == "MEAN_FIELD":
            raise UserError("Mean-field games are not supported. Choose a sequential or simultaneous game.")
        if kind.provides_information_state_tensor:
            self._method, shape = "information_state_tensor", game.information_state_tensor_shape()
        elif kind.provides_observation_tensor:
            self._method, shape = "observation_tensor", game.observation_tensor_shape()
        else:
            raise UserError(
                f"OpenSpiel's {kind.short_name} gives no tensor for a network to read. Choose another game."
            )
        self._observer = _observer_of(game, kind.provides_information_state_tensor)
        self.seats = [f"player_{seat}" for seat in range(game.num_players())]
        self.turn_based = kind.dynamics.name == "SEQUENTIAL"
        self.traits = {
            "perfect_information": kind.information.name == "PERFECT_INFORMATION",
            "chance": kind.chance_mode.name != "DETERMINISTIC",
            "copyable": True,
            "starts_alike": kind.chance_mode.name == "DETERMINISTIC",
            "planes": shape if len(shape) == 3 and min(shape[1:]) >= 3 else None,
        }
        if self.traits["chance"] and self.traits["perfect_information"]:  # or it keeps a generator out of our reach
            self.traits["fair_copies"] = kind.chance_mode.name == "EXPLICIT_STOCHASTIC"
        if kind.utility.name != "GENERAL_SUM":
            self.traits["competitive"] = kind.utility.name != "IDENTICAL" and len(self.seats) > 1
        if kind.utility.name == "IDENTICAL":
            self.traits["teams"] = [0] * len(self.seats)
        # A game that samples its own chance takes its seed as a parameter, so it is loaded again for each episode.
        self._parameters = game.get_parameters()
        seeded = _with_seed(self._parameters, 1) != self._parameters
        self.samples_chance = kind.chance_mode.name == "SAMPLED_STOCHASTIC"
        self._reloads = seeded and self.samples_chance
        # Gin rummy takes 30 times as long to make a state as to copy one. A sampled start would repeat its luck.
        copies_start = self._observer and not self.samples_chance
        self._start = game.new_initial_state() if copies_start else None
        self.observation_spaces = [spaces.Box(-np.inf, np.inf, (int(np.prod(shape)),), np.float32)] * len(self.seats)
        self.action_spaces = [spaces.Discrete(game.num_distinct_actions())] * len(self.seats)

    def new_state(self) -> Any:
        return self._start.clone() if self._start else self.env.new_initial_state()

    def reset(self, seed: int) -> Step:
        self._rng.seed(seed)
        if self._reloads:
            load_game = importlib.import_module("pyspiel").load_game
            self.env = load_game(self.env.get_type().short_name, _with_seed(self._parameters, seed))
        self.state = self.new_state()
        self._returns = [0.0] * len(self.seats)
        return self._find_movers()

    def step(self, actions: dict[int, Any]) -> Step:
        if self.state.is_simultaneous_node():
            self.state.apply_actions([actions.get(seat, 0) for seat in range(len(self.seats))])
        else:
            self.state.apply_action(*actions.values())
        return self._find_movers()

    def walk(self) -> Iterator[tuple[Any, int, int, float]]:
        """Every state of a game of turns, breadth first.

        Each comes with its parent's number, the action that leads to it, and that action's chance in random play.
        """
        waiting = deque([self.env.new_initial_state()])
        yield waiting[0], -1, 0, 1.0
        parent = 0
        while waiting:
            legal = (state := waiting.popleft()).legal_actions()
            outcomes = state.chance_outcomes() if state.is_chance_node() else [(one, 1 / len(legal)) for one in legal]
            for action, chance in outcomes:
                waiting.append(state.child(action))
                yield waiting[-1], parent, action, chance
            parent += 1

    def is_smaller_than(self, most: int) -> bool:
        """Whether the game's tree can be walked, and has no more than so many histories."""
        if not self.turn_based or self.samples_chance or self._estimated_histories() > 2 * most:
            return False
        return not any(itertools.islice(self.walk(), most, None))  # the estimate can miss a rare, deep branch

    def _estimated_histories(self) -> float:
        """Knuth's estimate, from random games."""
        rng, total, walks = random.Random(0), 0.0, 200
        for _ in range(walks):
            state, width = self.new_state(), 1.0
            while actions := state.legal_actions():
                width *= len(actions)
                total += width
                if total > 1e12 or state.move_number() > 200:
                    return np.inf
                state.apply_action(rng.choice(actions))
        return total / walks

    def views(self, state: Any) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """Those of the seats that must move in this state."""
        if state.is_simultaneous_node():
            return {seat: self.look(state, seat) for seat in range(len(self.seats)) if state.legal_actions(seat)}
        return {state.current_player(): self.look(state, state.current_player())}

    def look(self, state: Any, seat: int) -> tuple[np.ndarray, np.ndarray]:
        """The observation and mask of a seat in any state of this game."""
        mask = np.zeros(self._actions, np.int8)
        mask.put(state.legal_actions(seat), 1)
        return self.tensor(state, seat), mask

    def tensor(self, state: Any, seat: int) -> np.ndarray:
        if not self._observer:
            return np.array(getattr(state, self._method)(seat), np.float32)
        self._observer.set_from(state, seat)
        return self._observer.tensor.copy()

    def _pass_chance(self) -> None:
        state = self.state
        while state.is_chance_node():
            if self.outcomes and self.outcomes[0] in state.legal_actions():
                state.apply_action(self.outcomes.pop(0))
                continue
            chance = self._rng.random()
            for outcome, probability in state.chance_outcomes():  # noqa: B007 (rounding leaves the last outcome)
                chance -= probability
                if chance < 0:
                    break
            state.apply_action(outcome)

    def _find_movers(self) -> Step:
        self._pass_chance()
        state = self.state
        before, self._returns = self._returns, state.returns()
        step = Step(rewards={seat: now - before[seat] for seat, now in enumerate(self._returns) if now != before[seat]})
        if state.is_terminal():
            step.terminated = list(range(len(self.seats)))
        else:
            step.views = self.views(state)
        return step

    def own_view(self, seat: int) -> Fields | str | None:
        return view_of(self.state, seat)

    def move_names(self, seat: int, actions: list[int]) -> list[str]:
        return [self.state.action_to_string(seat, action) for action in actions]

    def observe(self, seat: int) -> np.ndarray:
        return self.tensor(self.state, seat)

    def at(self, state: Any) -> "OpenSpiel":
        """An adapter that goes on from this state, and shares our generator."""
        twin = object.__new__(OpenSpiel)
        vars(twin).update(vars(self), state=state, _returns=state.returns(), outcomes=[])
        return twin

    def random_playout(self) -> np.ndarray:
        """Play a game of turns to its end at random, without looking at it. Returns what each seat is paid."""
        while actions := self.state.legal_actions():
            self.state.apply_action(self._rng.choice(actions))
            self._pass_chance()
        return np.subtract(self.state.returns(), self._returns)

    def position(self) -> Any:
        return self.state.clone()


def find_open_spiel(name: str) -> Callable[..., Any] | None:
    """The factory for `go` or `go(board_size=5)`. Its arguments are the game's parameters."""
    pyspiel, short_name = import_extra("pyspiel", "open_spiel", f"openspiel/{name}"), name.partition("(")[0]
    if short_name not in pyspiel.registered_names():
        with contextlib.suppress(ImportError):
            importlib.import_module("open_spiel.python.games")  # which registers those written in Python
    kinds = [kind for kind in pyspiel.registered_games() if kind.short_name == short_name]

    def load(**kwargs: Any) -> Any:
        parameters = pyspiel.game_parameters_from_string(name) | kwargs
        for key, default in kinds[0].parameter_specification.items():
            if type(default) is float and type(parameters.get(key)) is int:
                parameters[key] = float(parameters[key])
        return pyspiel.load_game(parameters.pop("name"), parameters)

    return load if kinds else None


def _observer_of(game: Any, perfect_recall: bool) -> Any:
    """It writes into an array. A state's own methods give the same numbers as a list, up to 80 times as slowly."""
    if hasattr(game, "make_py_observer"):  # written in Python, where an observer may keep what it saw before
        return None
    kind = importlib.import_module("pyspiel").IIGObservationType(perfect_recall=True) if perfect_recall else None
    return importlib.import_module("open_spiel.python.observation").make_observation(game, kind)


def _with_seed(parameters: dict[str, Any], seed: int) -> dict[str, Any]:
    """The parameters of a game, and of any game inside it, with `seed` added to each seed."""
    inner = {key: _with_seed(value, seed) for key, value in parameters.items() if isinstance(value, dict)}
    seeds = {key: (parameters[key] + seed) % 2**31 for key in _SEED_PARAMETERS if key in parameters}
    return parameters | inner | seeds
