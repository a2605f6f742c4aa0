"""Check compiled rules against their Python version: both play the same random moves, and must agree after each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from tyro.conf import Positional

from arena.common.config import parse_tool
from arena.common.user_code import their_traceback
from arena.errors import RunError, UserError
from arena.games import Games, GameSpec, Host, game_seeds
from arena.games.adapters.sources import make_built_in
from arena.games.examining.probe import examine
from arena.games.rule_calls import RuleCalls
from arena.games.rule_chance import START, Seen, follow, retyped
from arena.games.rules import steered_type
from arena.run import setting

LONGEST_GAME = 10_000


@dataclass
class Args:
    rules: Positional[str]
    """a file of compiled rules, or a built-in game"""
    game: Positional[str]
    """the same game in Python, as --env-id would name it"""
    games: int = setting(200, at_least=1, at_most=10**7)
    """random games to play"""
    rules_kwargs: dict[str, Any] = field(default_factory=dict)
    """arguments for the rules"""
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    """arguments for the Python game"""
    draws: int = setting(300_000, at_least=1, at_most=10**8)
    """with chance, how often the rules may try a move to come to the same outcome"""
    seed: int = setting(0, at_least=0, below=2**63)
    """the seed of moves and chance"""


class _Follower:
    """The compiled rules, following a Python game. Each has its own chance, so the rules' is steered to meet it."""

    def __init__(self, args: Args, spec: GameSpec, games: Games, rng: np.random.Generator) -> None:
        self.rules = rules = make_built_in(spec.env_id, spec.env_kwargs)
        self.spec, self.games, self.rng, self.calls, self.draws = spec, games, rng, RuleCalls(rules), args.draws
        self.states, self.step, steps = rules.blank.copy(), 0, LONGEST_GAME + 2
        if spec.chance:
            self.line = np.zeros(steps, steered_type(rules.blank.dtype))
            self.line[:1] = retyped(rules.blank, self.line.dtype)
            obs = np.zeros((steps, spec.layout.observation_size), spec.layout.dtype)
            masks, returns = np.zeros((steps, rules.num_actions), bool), np.zeros((steps, spec.num_seats))
            self.seen = Seen(np.zeros(steps, np.int64), np.zeros(steps, np.int64), obs, masks, returns)

    def follow(self, action: int) -> list[str]:
        """Play the action, or START. Returns how the rules then differ from the game, in their nearest outcome."""
        try:
            if self.spec.chance:
                self.states = retyped(self._steer(action), self.states.dtype)
            elif action == START:
                self.states[:] = self.rules.blank
                self.calls.start(self.states)
            else:
                self.calls.play(self.states, action)
            return self._differences(self.states)
        except (ValueError, IndexError, ZeroDivisionError) as error:
            return [f"the rules failed:\n{their_traceback(error)}"]

    def _steer(self, action: int) -> np.ndarray:
        games, seen, mover = self.games, self.seen, self.games.acting[0].argmax()
        self.step = step = 1 if action == START else self.step + 1
        seen.actions[step], seen.returns[step] = action, games.returns[0]
        seen.movers[step], seen.masks[step] = -1 if games.done[0] else mover, games.mask[0, mover]
        seen.obs[step] = 0 if games.done[0] else self._observation(mover)
        return follow(self.line, seen, step, self.rules.sides, self.draws, self.rng)

    def _differences(self, states: np.ndarray) -> list[str]:
        games, seats = self.games, self.games.spec.seats
        over, mover, returns = bool(states["over"][0]), int(states["mover"][0]), self.calls.returns(states)
        if over != games.done[0]:
            where = "by the rules, but not in Python" if over else "in Python, but not by the rules"
            return [f"the game is over {where}"]
        if not np.allclose(returns, games.returns[0], rtol=1e-5, atol=1e-6):
            return [f"the returns are {returns.tolist()} by the rules, and {games.returns[0].tolist()} in Python"]
        if over:
            return []
        if not games.acting[0, mover]:
            return [f"the mover is {seats[mover]} by the rules, and {seats[games.acting[0].argmax()]} in Python"]

        found, legal, allowed = [], self.calls.mask(states), games.mask[0, mover]
        for where, only in {"by the rules": legal > allowed, "in Python": legal < allowed}.items():
            if only.any():
                found.append(f"the actions {np.flatnonzero(only).tolist()} are legal only {where}")
        self.calls.observe(states, mover, row := np.zeros(self.spec.layout.observation_size, self.spec.layout.dtype))
        ours, theirs = map(self.spec.layout.raw_observation, (row, self._observation(mover)))
        for index in map(tuple, np.argwhere(~np.isclose(ours, theirs, rtol=1e-5, atol=1e-6))):
            place = f"{seats[mover]}'s observation at {list(map(int, index))}"
            found.append(f"{place} is {ours[index]:g} by the rules, and {theirs[index]:g} in Python")
        return found

    def _observation(self, seat: int) -> np.ndarray:
        """The Python game's: unscaled, and laid out as the rules lay it out."""
        layout, seen = self.spec.layout, self.games.view(0, seat)[0]
        seen = np.reshape(seen["observation"] if isinstance(seen, dict) else seen, self.rules.observation_space.shape)
        layout.write_observation(seat, {"observation": seen}, row := np.zeros(layout.observation_size, layout.dtype))
        return row


def _check_shapes(ours: GameSpec, theirs: GameSpec) -> None:
    if not (ours.turn_based and theirs.turn_based and theirs.layout.discrete):
        raise UserError("Only turn-based games with discrete actions can be compared.")
    if any(len(parts) > 1 or parts[0]["path"] not in ([], ["observation"]) for parts in theirs.layout.parts):
        raise UserError(f"Compiled rules observe one array, but {theirs.env_id} observes more, or by another name.")
    shapes = [
        {"seats": spec.num_seats, "actions": spec.layout.choices, "observed numbers": spec.layout.observation_size}
        for spec in (ours, theirs)
    ]
    for name, count in shapes[0].items():
        if count != shapes[1][name]:
            raise RunError(f"They differ: the rules have {count} {name}, and the Python game has {shapes[1][name]}.")


def main(argv: Sequence[str]) -> None:
    args = parse_tool(Args, argv, "compare", __doc__)
    ours = examine(args.rules, args.rules_kwargs).spec
    if not ours.compiled:
        raise UserError(f"{args.rules} is not compiled rules. Name the rules first, and then the Python game.")
    theirs = examine(args.game, args.env_kwargs).spec
    _check_shapes(ours, theirs)
    rng, total = np.random.default_rng(args.seed), 0
    with Host(theirs, 1, 0) as host:
        games = host.open(1)
        games.restarts, follower = False, _Follower(args, ours, games, rng)
        for number in range(args.games):
            games.reset(game_seeds(1, args.seed, number))
            moves: list[int] = []
            differences = follower.follow(START)
            while not (differences or games.done[0]) and len(moves) < LONGEST_GAME:
                seat = games.acting[0].argmax()
                moves.append(int(rng.choice(np.flatnonzero(games.mask[0, seat]))))
                games.actions[0, seat] = moves[-1]
                games.step()
                differences = follower.follow(moves[-1])
            if differences:
                when = f"after the actions {moves}" if moves else "at the start"
                chance = f", in the nearest of {args.draws:,} outcomes of chance (--draws)" if ours.chance else ""
                more = [f"and {len(differences) - 6} more"] * (len(differences) > 6)
                title = f"They differ in game {number + 1}, {when}{chance}:"
                raise RunError("\n  ".join([title, *differences[:6], *more]))
            total += len(moves)
    print(f"They agree in {args.games:,} games of {total:,} moves: on movers, legal actions, observations and returns.")
    if ours.chance:
        print("Each outcome of the Python game's chance was one of the rules'. Their odds were not compared.")
