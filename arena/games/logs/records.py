"""From a log's records to decisions, as a network sees them. docs/imitation.md has the format."""

import json
from collections import deque
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from arena.games.adapters.base import Adapter, Step
from arena.games.adapters.generators import seeded_globals
from arena.games.adapters.masks import mask_from_list
from arena.games.adapters.open_spiel import OpenSpiel
from arena.games.adapters.plain import Plain
from arena.games.adapters.sources import make_adapter
from arena.games.layout import find_mask
from arena.games.spec import GameSpec
from arena.games.stepping.batch import Deal
from arena.games.stepping.watchdog import watchdog
from arena.games.text import listed

FORMS = 'a game, {"seed": 3, "actions": [...]}, or a decision, {"observation": ..., "action_mask": ..., "action": 2}'
HISTORY = "; an OpenSpiel game is replayed from state.history(), with its chance outcomes, and never from a seed"


class Fault(Exception):
    """Why a record is left out."""


@dataclass
class Decision:
    obs: np.ndarray
    mask: np.ndarray
    seat: int
    action: np.ndarray
    result: float  # what the seat went on to be paid, in the units that are learnt from; NaN if that is not known
    taught: bool


@dataclass
class LoggedGame:
    deal: Deal
    turns: list[dict[int, Decision]]  # by seat
    opening: int  # so many of them teach nothing
    to_move: list[int]  # after the last, if it was left unfinished


class _OutOfMoves(Exception):
    pass


class _Dealt(OpenSpiel):
    """Its chance outcomes are among the moves."""

    moves: deque[Any]
    dealt: list[int]

    def _pass_chance(self) -> None:
        while self.state.is_chance_node():
            if not self.moves:
                raise _OutOfMoves
            if (outcome := _number(self.moves.popleft())) not in self.state.legal_actions():
                raise Fault(f"{outcome!r} is not an outcome of chance here{HISTORY}")
            self.state.apply_action(int(outcome))
            self.dealt.append(int(outcome))


def parsed(text: str) -> dict[str, Any]:
    try:
        record = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Fault(f"it is not JSON ({error.args[0].split(':')[0]}); write it with json.dumps") from None
    given = record if isinstance(record, dict) else {"actions": record}
    return {key: value for key, value in given.items() if value is not None}  # as a table writes an empty cell


def is_a_decision(record: Mapping[str, Any]) -> bool:
    return "action" in record and bool(record.keys() & {"observation", "obs"})


class Reader:
    def __init__(self, spec: GameSpec, gamma: float = 1.0, timeout: float = 60) -> None:
        self.spec, self.layout, self.gamma, self.timeout = spec, spec.layout, gamma, timeout

    def read(self, text: str, any_seat: int = 0) -> list[Decision]:
        """A decision that names no agent goes to the first seat from `any_seat` on that it fits."""
        if is_a_decision(record := parsed(text)):
            return [self._decision(record, any_seat)]
        return [decision for turn in self.replay(record).turns for decision in turn.values()]

    def replay(self, record: Mapping[str, Any]) -> LoggedGame:
        if not isinstance(actions := record.get("actions", record.get("moves")), list):
            raise Fault(f"it is not {FORMS}")
        spec, moves = self.spec, deque(move for move in actions if move is not None)  # None is a finished agent's step
        count, game, seed = len(moves), self._game, _number(record.get("seed"))
        is_dealt = isinstance(game, _Dealt) and spec.chance and not game.samples_chance
        if seed is None and spec.chance and not is_dealt:
            raise Fault('it has no "seed", and the game has chance')
        if seed is not None and not (isinstance(seed, int) and seed >= 0):
            raise Fault(f"its seed is {seed!r}, not a whole number from 0")
        if isinstance(game, _Dealt):
            game.moves, game.dealt = moves, []
        named, opening = record.get("teachers", spec.seats), _number(record.get("opening"))
        teachers = list(map(self._seat, named if isinstance(named, list) else [named]))
        opening = opening if isinstance(opening, int) else 0  # a log may use the word for a name
        made: list[Decision] = []  # until the end, a result is only what was paid up to the seat's next decision
        latest: dict[int, Decision] = {}
        turns: list[dict[int, Decision]] = []
        returns, is_over, to_move = np.zeros(spec.num_seats), False, []
        try:
            luck = seeded_globals(seed or 0) if spec.global_random else nullcontext()
            with luck, watchdog(self.timeout), suppress(_OutOfMoves):
                step = game.reset(seed or 0)
                while step.views and moves:
                    chosen = self._next_moves(step, moves)
                    for seat, view in step.views.items():
                        (obs,), (mask,), _ = self.layout.rows([(seat, view)])
                        taught = seat in teachers and len(turns) >= opening
                        latest[seat] = Decision(obs, mask, seat, self._action(seat, chosen[seat], mask), 0.0, taught)
                        made.append(latest[seat])
                    turns.append({seat: latest[seat] for seat in step.views})
                    step = game.step({seat: self.layout.read_action(seat, latest[seat].action) for seat in step.views})
                    for seat, reward in step.rewards.items():
                        returns[seat] += (amount := float(np.sum(reward)))
                        if seat in latest:
                            latest[seat].result += amount * spec.reward_gain
                is_over, to_move = not step.views, list(step.views)
        except Fault as fault:
            raise Fault(f"at move {count - len(moves)}, {fault}") from None
        except Exception as error:
            raise Fault(f"at move {count - len(moves)}, the game failed ({type(error).__name__}: {error})") from None
        if moves:
            raise Fault(f"at move {count - len(moves) + 1}, the game is already over")
        if not made or (is_dealt and seed is not None and not is_over):
            raise Fault("it stops before the game does" + HISTORY * bool(is_dealt))
        if is_over and "returns" in record:
            self._check_returns(record["returns"], returns)
        to_come = np.full(spec.num_seats, 0.0 if is_over else np.nan)
        for one in reversed(made):
            to_come[one.seat] = one.result = one.result + self.gamma * to_come[one.seat]
        deal = Deal(seed or 0, tuple(game.dealt) if isinstance(game, _Dealt) else ())
        return LoggedGame(deal, turns, opening, to_move)

    @cached_property
    def _game(self) -> Adapter:
        game = make_adapter(self.spec.env_id, self.spec.env_kwargs, self.spec)
        return _Dealt(game.env) if isinstance(game, OpenSpiel) else game

    def _next_moves(self, step: Step, moves: deque[Any]) -> dict[int, Any]:
        """By seat."""
        seats, move = self.spec.num_seats, moves.popleft()
        if isinstance(move, dict):
            by_agent = [(move["agent"], move["action"])] if {"agent", "action"} <= move.keys() else move.items()
            chosen = {self._seat(agent): action for agent, action in by_agent}
        elif self.spec.turn_based or seats == 1:
            chosen = dict.fromkeys(step.views, move)
        elif isinstance(move, list):
            chosen = dict(zip(range(seats) if len(move) == seats else sorted(step.views), move, strict=False))
        else:  # one after another, as OpenSpiel and a turn-based wrapper list them
            order = range(seats) if self.spec.open_spiel else sorted(step.views)
            chosen = dict(zip(order, [move, *(moves.popleft() for _ in order[1:] if moves)], strict=False))
        if missing := [self.spec.seats[seat] for seat in step.views if seat not in chosen]:
            raise Fault(f"{listed(missing)} must move, and has no action")
        return chosen

    def _named(self, seat: int, given: Any, mask: np.ndarray) -> Any:
        """The action that a move stands for. A string is first a name, even if it is a number."""
        if self.spec.api == Plain.api and isinstance(self._game, Plain):
            try:
                return self._game.form.read(given)
            except ValueError as error:
                raise Fault(f"{given!r:.60} is no move. {error}") from None
        if self.layout.discrete and isinstance(given, str):
            legal = np.flatnonzero(mask).tolist()
            names = [str(name).strip().lower() for name in self._game.move_names(seat, legal) or ()]
            if names.count(name := given.strip().lower()) == 1:
                return legal[names.index(name)] + self.layout.actions[seat]["starts"][0]
            if any(map(str.isdecimal, names)):  # then it is the name of a move that is not legal here
                raise Fault(f"{given!r:.60} names no legal action for {self.spec.seats[seat]}")
        return _number(given)

    def _action(self, seat: int, given: Any, mask: np.ndarray) -> np.ndarray:
        layout, action = self.layout, self._named(seat, given, mask)
        row: np.ndarray = np.zeros(layout.branches + layout.dimensions, layout.action_dtype)
        if layout.discrete and type(action) is int:  # the usual case, at a tenth of the cost
            row[0] = choice = min(max(action - layout.actions[seat]["starts"][0], -1), len(mask))
            if 0 <= choice < len(mask) and mask[choice]:
                return row
        try:
            layout.write_action(seat, action, mask, row)
        except (ValueError, TypeError, OverflowError):
            raise Fault(f"{given!r:.60} is not a legal action for {self.spec.seats[seat]}") from None
        return row

    def _seat(self, agent: Any) -> int:
        if str(agent) in self.spec.seats:
            return self.spec.seats.index(str(agent))
        if isinstance(number := _number(agent), int) and 0 <= number < self.spec.num_seats:
            return number
        raise Fault(f"{agent!r:.60} is not one of the agents, {listed(self.spec.seats)}")

    def _check_returns(self, given: Any, returns: np.ndarray) -> None:
        by_seat = given if isinstance(given, dict) else dict(enumerate(given if isinstance(given, list) else [given]))
        for agent, amount in (pair for pair in by_seat.items() if pair[1] is not None):
            found = returns[agent if isinstance(agent, int) and agent < len(returns) else self._seat(agent)]
            if not (isinstance(amount := _number(amount), int | float) and np.isclose(amount, found, 1e-3, 5e-3)):
                raise Fault(f"its returns are {given!r:.80}, but its replay's are {returns.round(4).tolist()}")

    def _decision(self, record: dict[str, Any], any_seat: int) -> Decision:
        spec, agent = self.spec, record.get("agent", record.get("seat"))
        seats = np.roll(range(spec.num_seats), -any_seat).tolist() if agent is None else [self._seat(agent)]
        observation, result = record.get("observation", record.get("obs")), _number(record.get("return", np.nan))
        mask = record.get("mask", find_mask(record, observation))
        for seat in seats:
            try:
                if spec.api == Plain.api and isinstance(self._game, Plain) and isinstance(observation, dict):
                    observation = self._game.form.observation(observation)
                space, choices = self.layout.actions[seat], record.get("legal_actions", ()) if mask is None else ()
                if spec.open_spiel and any(isinstance(move, str) for move in (record["action"], *choices)):
                    raise Fault("OpenSpiel names a move only within its game, so write actions as numbers, unquoted")
                if choices:
                    choices = [self._named(seat, move, np.ones(space["counts"][0])) for move in choices]
                    mask = mask_from_list(choices, space["counts"][0], space["starts"][0])
                flags = np.asarray(mask) if mask is not None and self.layout.discrete else mask
                (obs,), (legal,), _ = self.layout.rows([(seat, (self.layout.shaped(seat, observation), flags))])
                action = self._action(seat, record["action"], legal)
                is_known = isinstance(result, int | float) and np.isfinite(result)
                return Decision(obs, legal, seat, action, result * spec.reward_gain if is_known else np.nan, True)
            except (ValueError, TypeError, LookupError, AttributeError) as error:
                fault = Fault(str(error))
        raise fault


def _number(value: Any) -> Any:
    """As a spreadsheet or a data frame may have left it: "3" and 3.0 are 3."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = int(value) if value.strip().isdecimal() else float(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value
